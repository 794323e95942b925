"""The namzu-index command. Commands parse options, call the library and print."""
