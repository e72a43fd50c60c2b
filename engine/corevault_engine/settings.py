"""The choices that users make, with their defaults and checks."""

import re
import unicodedata
from dataclasses import dataclass
from numbers import Real
from typing import Literal, get_args

from corevault_engine.errors import InvalidArgument

Format = Literal["tt", "ht"]
Privacy = Literal["encrypted", "half-open", "open"]

FORMATS: tuple[str, ...] = get_args(Format)
PRIVACY_MODELS: tuple[str, ...] = get_args(Privacy)
MIN_PSNR, DEFAULT_PSNR, MAX_PSNR = 10.0, 40.0, 60.0


def check_coding(psnr: float, format: str) -> None:
    if not isinstance(psnr, Real) or not MIN_PSNR <= psnr <= MAX_PSNR:
        raise InvalidArgument(
            f"The PSNR floor must be from {MIN_PSNR:g} to {MAX_PSNR:g} dB, not {psnr!r}. "
            "To keep every bit, store the image exact."
        )
    if format not in FORMATS:
        raise InvalidArgument(f"The format must be {' or '.join(FORMATS)}, not {format!r}.")


def clean_dataset(name: str) -> str:
    """A dataset's name is one segment of a path or URL."""
    if isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,99}", clean := unicodedata.normalize("NFC", name)):
        return clean
    raise InvalidArgument(
        f"{name!r} cannot name a dataset. Use up to 100 letters, digits, '_', '.' and '-', "
        "starting with a letter or a digit."
    )


@dataclass(frozen=True)
class PutOptions:
    psnr: float = DEFAULT_PSNR
    exact: bool = False
    exact_globs: tuple[str, ...] = ()  # names that match one are stored exact
    format: str = "tt"
    overwrite: bool = False
    screen: bool = False

    def __post_init__(self) -> None:
        check_coding(self.psnr, self.format)
        # These reach manifests, which take no stand-in such as None or NumPy's types.
        for flag in ("exact", "overwrite", "screen"):
            value = getattr(self, flag)
            if value not in (True, False, None):
                raise InvalidArgument(f"`{flag}` must be True or False, not {value!r}.")
            object.__setattr__(self, flag, bool(value))
        object.__setattr__(self, "format", FORMATS[FORMATS.index(self.format)])
