"""Tensor networks: arrays in, arrays out."""
