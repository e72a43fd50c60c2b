"""Folders and S3 buckets behind one small protocol, and calls to many of them at once."""
