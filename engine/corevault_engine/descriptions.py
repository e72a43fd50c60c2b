"""Checks on what users attach to an image: its label and its metadata."""

import json
from collections.abc import Mapping
from numbers import Integral
from typing import Any

from corevault_engine.errors import BadInput, TooLarge
from corevault_engine.limits import MAX_LABEL_BYTES, MAX_METADATA_BYTES, MAX_METADATA_DEPTH


def clean_label(label: object) -> str | int | None:
    if label is None:
        return None
    if isinstance(label, Integral) and not isinstance(label, bool) and abs(int(label)) < 1 << 63:
        return int(label)
    if not isinstance(label, str):
        raise BadInput(f"A label is text or a 64-bit whole number, not this {type(label).__name__}.")
    if len(_utf8(label, "label")) > MAX_LABEL_BYTES:
        raise TooLarge(f"The label is over the limit of {MAX_LABEL_BYTES:,} bytes.")
    return str(label)


def clean_metadata(metadata: object) -> dict[str, Any]:
    """A copy as it will be read back: JSON values, with NumPy's turned into Python's."""
    if metadata is None or (isinstance(metadata, dict) and not metadata):
        return {}
    if not isinstance(metadata, Mapping):
        raise BadInput(f"Metadata is a dict, not a {type(metadata).__name__}.")
    try:
        text = json.dumps(dict(metadata), ensure_ascii=False, allow_nan=False, default=_from_numpy)
        if len(_utf8(text, "metadata")) > MAX_METADATA_BYTES:
            raise TooLarge(f"The metadata is over the limit of {MAX_METADATA_BYTES >> 10} KiB.")
        clean: dict[str, Any] = json.loads(text)
        _check_depth(clean, MAX_METADATA_DEPTH)
    except BadInput:
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"Metadata must be JSON: {error}.") from None
    return clean


def _check_depth(value: object, allowed: int) -> None:
    if isinstance(value, dict | list):
        if not allowed:
            raise TooLarge(f"The metadata is nested deeper than the limit of {MAX_METADATA_DEPTH} levels.")
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, allowed - 1)


def _from_numpy(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _utf8(text: str, what: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise BadInput(f"The {what} is not valid Unicode text.") from None
