import io
import itertools

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from scipy import ndimage
from skimage import data

from corevault_engine.images.pictures import examine
from tests import messy

SIDES = (1, 5, 16, 32, 100)
CLASS_COUNTS = (2, 5, 21, 60, 150, 256, 1000)


def layouts(side, classes, rng):
    """Class maps, from coarse regions to a class per pixel, numbered at random and in order."""
    rows, columns = np.indices((side, side))
    yield "per pixel", rng.integers(0, classes, (side, side))
    yield "counting", np.arange(side * side).reshape(side, side) % classes
    for cell in (2, 3, 8, 40):
        grid = rows // cell * -(-side // cell) + columns // cell
        yield f"ordered cells of {cell}", grid % classes
        yield f"cells of {cell}", rng.integers(0, classes, grid.max() + 1)[grid]
        seeds = rng.random((side, side)) < 1 / cell**2
        seeds[0, 0] = True
        nearest = ndimage.distance_transform_edt(~seeds, return_distances=False, return_indices=True)
        regions = np.cumsum(seeds).reshape(side, side)[tuple(nearest)] - 1
        yield f"ordered regions of {cell}", regions * classes // (regions.max() + 1)
        yield f"regions of {cell}", rng.integers(0, classes, regions.max() + 1)[regions]


def noises(mask, classes, rng):
    yield "clean", mask
    for share in (0.05, 0.3, 0.7):
        salted = rng.random(mask.shape) < share
        yield f"{share} salted", np.where(salted, rng.integers(0, classes, mask.shape), mask)
    shaken = np.indices(mask.shape) + rng.integers(-2, 3, (2, *mask.shape))
    yield "ragged", mask[tuple(shaken.clip(0, len(mask) - 1))]
    yield "void", np.where(rng.random(mask.shape) < 0.1, 255, mask)


def codings(mask, classes, rng):
    if classes <= 256:
        yield "grey", mask.astype(np.uint8)
    yield "colours", rng.integers(0, 256, (1000, 3), np.uint8)[mask]
    yield "bytes of the id", np.dstack([mask % 256, mask // 256, 0 * mask]).astype(np.uint8)


def masks(side, seed=0):
    rng = np.random.default_rng([side, seed])
    for classes in CLASS_COUNTS:
        for layout, clean in layouts(side, classes, rng):
            for noise, mask in noises(clean, classes, rng):
                for coding, pixels in codings(mask, classes, rng):
                    yield (classes, layout, noise, coding), pixels


@pytest.mark.parametrize("side", SIDES)
def test_no_mask_is_taken_for_a_photograph(side):
    assert [kind for kind, pixels in masks(side) if examine("m", pixels).photograph is not None] == []


def test_a_huge_mask_is_not_a_photograph():
    cells = np.random.default_rng(0).integers(0, 256, (1500, 2000), np.uint8)
    assert examine("m", cells.repeat(2, 0).repeat(2, 1)).photograph is None


@pytest.mark.parametrize(
    ("classes", "cell", "quality"), list(itertools.product((2, 20, 200), (13, 45), (75, 95)))
)
def test_a_mask_saved_as_jpeg_is_not_a_photograph(classes, cell, quality):
    cells = np.random.default_rng(0).integers(0, classes, (12, 12)) * (255 // (classes - 1))
    buffer = io.BytesIO()
    Image.fromarray(cells.astype(np.uint8).repeat(cell, 0).repeat(cell, 1)).save(
        buffer, "JPEG", quality=quality
    )
    assert examine("m.jpg", buffer.getvalue()).photograph is None


def shapes(classes):
    """Round regions on black, in colours, as annotation tools export them."""
    rng = np.random.default_rng(classes)
    image = Image.new("RGB", (400, 300))
    for _ in range(classes):
        centre, radii = rng.uniform(60, 240, 2), rng.uniform(60, 120, 2) / classes**0.3
        colour = tuple(rng.integers(0, 256, 3).tolist())
        ImageDraw.Draw(image).ellipse([*(centre - radii), *(centre + radii)], colour)
    return image


SOFTENINGS = {
    "jpeg": lambda image: messy.saved(image, "JPEG"),
    "fine jpeg": lambda image: messy.saved(image, "JPEG", quality=95),
    "webp": lambda image: messy.saved(image, "WEBP"),
    "lanczos": lambda image: messy.saved(image.resize((256, 192), Image.Resampling.LANCZOS)),
    "feathered": lambda image: messy.saved(image.filter(ImageFilter.GaussianBlur(1.5))),
    "feathered grey": lambda image: messy.saved(image.convert("L").filter(ImageFilter.GaussianBlur(1.5))),
}


@pytest.mark.parametrize("classes", [1, 4, 20])
@pytest.mark.parametrize("softening", SOFTENINGS)
def test_a_mask_with_softened_borders_is_not_a_photograph(softening, classes):
    assert examine("m", SOFTENINGS[softening](shapes(classes))).photograph is None


@pytest.mark.parametrize(
    "name",
    [
        "masks/1.png",
        "ade/Annotations/val/1.png",
        "train_masks/1.png",
        "depth/1.png",
        "a/1_mask.PNG",
        "1.seg.png",
    ],
)
def test_what_is_named_as_a_mask_is_not_a_photograph(name):
    assert examine(name, messy.photo()).photograph is None


@pytest.mark.parametrize(
    "name", ["with_mask/1.png", "unmasked/1.png", "damask.png", "labelled/1.png", "mask"]
)
def test_other_names_leave_it_to_the_content(name):
    assert examine(name, messy.photo()).photograph is not None


def test_a_drawing_with_smoothed_edges_is_not_a_photograph():
    page = Image.new("RGB", (1200, 900), "white")
    draw = ImageDraw.Draw(page)
    for line in range(16):
        draw.text(
            (10, 55 * line), "The quick brown fox jumps over the lazy dog", (15 * line, 0, 90), font_size=50
        )
    draw.ellipse((300, 300, 700, 600), "orange", "blue", 9)
    assert examine("page", np.asarray(page.resize((400, 300)))).photograph is None


@pytest.mark.parametrize(
    "sample", ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket", "brick", "grass", "gravel"]
)
def test_photographs_are_photographs(sample):
    pixels = getattr(data, sample)()
    assert np.array_equal(examine("p", pixels).photograph, pixels)


@pytest.mark.parametrize("sample", ["astronaut", "camera", "chelsea", "coffee", "coins", "rocket"])
def test_thumbnails_are_photographs(sample):
    thumbnail = Image.fromarray(getattr(data, sample)()).resize((32, 32))
    assert examine("p", np.asarray(thumbnail)).photograph is not None


def test_a_product_on_a_white_ground_is_a_photograph():
    pixels = np.pad(data.chelsea(), ((100, 100), (100, 100), (0, 0)), constant_values=255)
    assert examine("p", pixels).photograph is not None


@pytest.mark.parametrize(("side", "radius"), [(32, 6), (32, 9), (48, 8)])
@pytest.mark.parametrize("colour", [(255, 255, 255), (40, 130, 120)])
def test_a_small_blurred_region_on_black_is_not_a_photograph(side, radius, colour):
    image = Image.new("RGB", (side, side))
    ImageDraw.Draw(image).circle((side / 2, side / 2), radius, colour)
    assert examine("m", np.asarray(image.filter(ImageFilter.GaussianBlur(2.5)))).photograph is None


@pytest.mark.parametrize("sample", ["astronaut", "chelsea", "coffee"])
@pytest.mark.parametrize("side", [32, 160])
def test_black_corners_leave_a_photograph_a_photograph(sample, side):
    turned = (
        Image.fromarray(getattr(data, sample)()).resize((side, side)).rotate(25, Image.Resampling.BILINEAR)
    )
    assert examine("p", np.asarray(turned)).photograph is not None
