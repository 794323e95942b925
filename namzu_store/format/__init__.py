"""Records, the chain, the fold and the turn rules: bytes in, values out, no I/O."""
