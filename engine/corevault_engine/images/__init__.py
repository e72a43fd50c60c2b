"""Files to pixels and back; folders, archives and label files."""
