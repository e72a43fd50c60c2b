"""Folders of PNGs, made from the photographs that the user names."""

import random
from functools import partial

from PIL import Image

from corevault_engine.parallel import ordered_map

SIZES = {"tiny": (32, 32), "ordinary": (299, 299), "large": (4000, 3000)}
MOSAIC_TILE = 250


def photographs(folder):
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".png", ".jpg", ".jpeg"))
    return [Image.open(path).convert("RGB") for path in paths[:300]]


def view(photos, number, size):
    """A random square of one photograph, scaled to `size`."""
    rng, photo = random.Random(number), photos[number % len(photos)]
    side = round(min(photo.size) * rng.uniform(0.85, 1))
    left, top = (rng.randint(0, length - side) for length in photo.size)
    return photo.resize(size, Image.LANCZOS, (left, top, left + side, top + side), reducing_gap=2)


def _write(photos, kind, folder, number):
    if kind == "large":
        image = Image.new("RGB", SIZES[kind])
        corners = [
            (x, y) for x in range(0, image.width, MOSAIC_TILE) for y in range(0, image.height, MOSAIC_TILE)
        ]
        for tile, corner in enumerate(corners):
            image.paste(view(photos, number * len(corners) + tile, (MOSAIC_TILE, MOSAIC_TILE)), corner)
    else:
        image = view(photos, number, SIZES[kind])
    image.save(folder / f"{number:06}.png", icc_profile=None)  # it would outweigh a tiny image


def make(photos, kind, count, cache):
    """The folder of `count` images of that kind, made once."""
    folder = cache / f"{kind}-{count}"
    if len(list(folder.glob("*.png"))) != count:
        folder.mkdir(parents=True, exist_ok=True)
        list(ordered_map(partial(_write, photos, kind, folder), range(count)))
    return folder
