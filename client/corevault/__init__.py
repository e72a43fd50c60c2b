"""Image datasets on storage that you do not trust."""
