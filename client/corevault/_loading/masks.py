"""Pairs images with the masks of another dataset."""

import re
from collections.abc import Iterable
from dataclasses import replace

from corevault._dataset import Dataset, Orientation
from corevault_engine.errors import BadInput, InvalidArgument, NotFound
from corevault_engine.results import ImageInfo
from corevault_engine.selection import Selection


def stem(name: str) -> str:
    """Without its extension. A number after a dot, as in DICOM's 1.2.840.17, belongs to the name."""
    return re.sub(r"(?<=[^/])\.[A-Za-z][A-Za-z0-9]*$", "", name)


def mask_dataset(images: Dataset, masks: Dataset | str) -> Dataset:
    if not isinstance(masks, Dataset):
        masks = Dataset(images._backend, masks)
    if masks._backend.location != images._backend.location or masks.name == images.name:
        raise InvalidArgument("`masks` must be another dataset of the same vault.")
    return masks


def pair(
    images: Iterable[ImageInfo], masks: Dataset, selection: Selection, orientation: Orientation | None
) -> dict[str, str]:
    """Each image's mask, by name. A bad pair fails now, and not hours into an epoch."""
    found: dict[str, list[ImageInfo]] = {}
    wider = replace(mask_selection(masks, selection), prefix=selection.prefix.partition(".")[0])
    for mask in masks._infos(wider):
        found.setdefault(stem(mask.name), []).append(mask)
    partners = {}
    for image in images:
        candidates = found.get(stem(image.name), [])
        if not candidates:
            raise NotFound(
                f"{image.name!r} has no mask: the dataset {masks.name!r} holds no {stem(image.name)!r} "
                "with any extension. Put its mask, or delete the image."
            )
        if len(candidates) > 1:
            names = " and ".join(repr(mask.name) for mask in candidates)
            raise BadInput(f"{names} could each be the mask of {image.name!r}. Keep only one.")
        _check(image, candidates[0], orientation)
        partners[image.name] = candidates[0].name
    return partners


def mask_selection(masks: Dataset, images: Selection) -> Selection:
    return Selection(masks.name, snapshot=images.snapshot)


def _check(image: ImageInfo, mask: ImageInfo, orientation: Orientation | None) -> None:
    if mask.kind == "cores" and mask.psnr is not None:
        raise BadInput(
            f"The mask {mask.name!r} looked like a photograph and was stored as cores, which change its "
            "values. Put it again with exact."
        )
    if orientation is None and image.orientation != mask.orientation:
        raise InvalidArgument(
            f"{image.name!r} has the EXIF orientation {image.orientation} and its mask {mask.orientation}, "
            "so they may not line up. Give orientation='upright' if the masks were drawn on the photographs "
            "as viewers show them, or orientation='stored' if on the unturned pixels."
        )
    size, mask_size = _size(image, orientation), _size(mask, orientation)
    if size != mask_size and size == mask_size[::-1]:
        raise InvalidArgument(
            f"{image.name!r} is {size[0]}×{size[1]} and its mask {size[1]}×{size[0]}: one is a quarter turn "
            "from the other. Check `orientation`."
        )


def _size(info: ImageInfo, orientation: Orientation | None) -> tuple[int, ...]:
    size = info.shape[:2]
    return size[::-1] if orientation == "stored" and info.orientation >= 5 else size
