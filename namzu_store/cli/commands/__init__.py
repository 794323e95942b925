"""A file for each command, with a function of the same name. `main.COMMANDS` lists them."""
