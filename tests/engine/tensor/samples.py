import numpy as np


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def graded(shape, decay):
    """Each mode's singular values fall by about `decay` a step, along random directions."""
    tensor = noise(*shape)
    for length in shape:
        rotation = np.linalg.qr(noise(length, length)).Q
        tensor = np.tensordot(tensor, (decay ** np.arange(length))[:, None] * rotation, (0, 0))
    return tensor


def relative_error(network, tensor):
    return np.linalg.norm(network.to_tensor() - tensor) / np.linalg.norm(tensor)
