"""The `corevault` command."""
