"""Names, labels and the private topology, in SQL."""
