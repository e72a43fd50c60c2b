"""The checks that every array passes on its way in."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corevault_engine.errors import BadInput

Array = NDArray[np.float64]

LARGEST = 1e300  # beyond this, a norm could overflow


def real_array(values: ArrayLike, name: str, order: int | None = None, largest: float = np.inf) -> Array:
    """`values` as finite float64, not empty, and with `order` modes if that is given."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise BadInput(f"{name} is not a rectangular array of numbers: {error}") from error
    if array.dtype.kind not in "biuf":
        raise BadInput(f"{name} must hold real numbers, not {array.dtype}.")
    if order is not None and array.ndim != order:
        raise BadInput(f"{name} must have {order} modes, but its shape is {array.shape}.")
    if array.size == 0:
        raise BadInput(f"{name} is empty: its shape is {array.shape}. Every mode needs at least one entry.")
    peak = np.maximum(array.max(), -array.min()) if array.dtype.kind == "f" else 0
    if not np.isfinite(peak):
        raise BadInput(f"{name} holds NaN or infinity. Replace those entries, as numpy.nan_to_num does.")
    if float(peak) > largest:
        raise BadInput(f"{name} has entries over {largest:g}. Scale it down.")
    return array.astype(np.float64, order="C", copy=False)


def real_tensor(values: ArrayLike) -> Array:
    tensor = real_array(values, "The tensor", largest=LARGEST)
    if tensor.ndim < 2:
        raise BadInput(
            f"The tensor needs at least 2 modes, but its shape is {tensor.shape}. Reshape it first."
        )
    return tensor


def unfold(tensor: Array, *modes: int) -> Array:
    """The matrix whose rows run over `modes`, and whose columns run over the rest."""
    moved = np.moveaxis(tensor, modes, range(len(modes)))
    return moved.reshape(np.prod(moved.shape[: len(modes)]), -1)


def norm(array: Array) -> float:
    """The Frobenius norm, safe from overflow and underflow."""
    peak = float(np.abs(array).max(initial=0))
    return peak and peak * float(np.linalg.norm(array / peak))
