"""The operations behind corevault. Private: import `corevault` instead."""
