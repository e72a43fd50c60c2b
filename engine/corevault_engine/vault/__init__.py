"""The operations on a vault."""
