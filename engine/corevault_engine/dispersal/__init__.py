"""Bytes <-> sealed shards, and keys. Knows nothing of images and does no I/O."""
