"""The HTTP services. Private: use `corevault serve`."""
