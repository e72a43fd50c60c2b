"""The parts of the PyTorch and Ray loaders."""
