"""Datasets as people really have them, each with what must come of putting it.

`SAMPLES[kind](folder)` fills an empty folder and returns a `Sample`. `arrays()` and `bad_arrays()` are the
same for arrays.
"""

import base64
import io
import tarfile
import unicodedata
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import Image, ImageCms
from skimage import data

ORIENTATION, MAKE = 0x0112, 0x010F
# What a camera stores so that each orientation shows the scene upright.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}
# `quadrants()` with orientation 6. The HEIC extra only decodes, so this one is kept ready-made.
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAA"
    "ADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAAKcAAgAAAAACbAABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVpbmZlAgAA"
    "AAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHhodmNDAQNwAAAA"
    "kAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoDCBBZbq"
    "SSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABgAAAAQAAAABBw"
    "aXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAAAAAOY2RzYwACAAEAAQAAANNt"
    "ZGF0AAAAoygBrxOAeSRFyL//+ClR/+61nh+DqLwSwX8hYP/iNt/7IeYqh1JqWTY1OGnHIFRUDcrSOCzVXQSJACOjHi0TISfRyqot"
    "HeNDazK4hOgv+1aEj8VZJ/5GL8elSdSjaJJpF5Yok+sT/dNRMJE4jsyE7KS3ZO8hc6nkSo2wgIvafSG9FAj/LT38Wpu38VgZrQio"
    "Mod9SOm1SJNPQ3EbhZCWOu8cDBAAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAA="
)


@dataclass
class Expected:
    pixels: np.ndarray  # what `get` gives
    photograph: bool = False  # it may be stored as cores; if not, it must be exact
    label: str | int | None = None
    metadata: dict = field(default_factory=dict)
    rgb: np.ndarray | None = None  # with mode="rgb"
    index: np.ndarray | None = None  # with mode="index"
    stored: np.ndarray | None = None  # with orientation="stored"
    psnr: float = np.inf  # how near the source file itself is to `pixels`
    profile: bytes | None = None  # in the exported file
    exif: dict = field(default_factory=dict)  # tags of the exported file

    def check(self, get):
        """`get(**options)` returns the image's pixels."""
        floor = min(self.psnr, 40) if self.photograph else self.psnr
        views = [
            ({}, self.pixels),
            ({"mode": "rgb"}, self.rgb),
            ({"mode": "index"}, self.index),
            ({"orientation": "stored"}, self.stored),
        ]
        for options, right in views:
            if right is not None:
                assert_near(get(**options), right, floor)


@dataclass
class Sample:
    source: Path  # what to put
    images: dict[str, Expected] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # each name, and words of its cause
    notices: list[str] = field(default_factory=list)  # words of each notice
    turned: int = 0

    def write(self, name, content):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)

    def add(self, name, content, pixels, **expected):
        self.write(name, content)
        self.images[name] = Expected(pixels, **expected)


def assert_near(pixels, right, psnr=np.inf):
    assert (pixels.shape, pixels.dtype) == (right.shape, right.dtype)
    if psnr == np.inf:
        np.testing.assert_array_equal(pixels, right)
    else:
        assert np.mean((pixels.astype(float) - right) ** 2) <= 255**2 / 10 ** (psnr / 10)


@cache
def _cat():
    return data.chelsea()


def photo(number=0):
    """A different 96×128 photograph for each number up to 30."""
    return _cat()[60 + 4 * number : 156 + 4 * number, 120:248].copy()


def swatch(number=0):
    return np.full((6, 8, 3), number, np.uint8)


def quadrants():
    colours = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (220, 220, 220)]], np.uint8)
    return colours.repeat(32, 0).repeat(48, 1)


def saved(image, format="PNG", **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(buffer, format, **options)
    return buffer.getvalue()


def opened(file):
    return np.array(Image.open(io.BytesIO(file)))


def exif_bytes(tags):
    exif = Image.Exif()
    exif.update(tags)
    return exif.tobytes()


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def dicom(array, photometric="MONOCHROME2", bits=12, **elements):
    from pydicom import Dataset, uid

    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.SOPInstanceUID = "1.2.3"
    dataset.set_pixel_data(array, photometric, bits, generate_instance_uid=False)
    dataset.update(elements)
    buffer = io.BytesIO()
    dataset.save_as(buffer, enforce_file_format=True)
    return buffer.getvalue()


def tar(path, files):
    with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
        for name, content in files.items() if isinstance(files, dict) else files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return path


def as_rgb(grey):
    return np.dstack([grey] * 3).astype(np.uint8)


def orientations(folder):
    sample = Sample(folder, turned=21)
    for number in range(1, 9):
        exif = exif_bytes({ORIENTATION: number})
        for name, upright, format, photograph, psnr in [
            (f"photo-{number}.png", photo(), "PNG", True, np.inf),
            (f"photo-{number}.jpg", photo(), "JPEG", True, 35),
            (f"drawing-{number}.png", quadrants(), "PNG", False, np.inf),
        ]:
            image = Image.fromarray(upright)
            stored = np.array(image.transpose(STORED[number]) if number > 1 else image)
            file = saved(stored, format, exif=exif, quality=98, subsampling=0)
            sample.add(name, file, upright, stored=stored, photograph=photograph, psnr=psnr)
    return sample


def profiles(folder):
    sample = Sample(folder)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tags = {MAKE: "Pinhole", 0x8298: "Copyright nobody"}
    for format in ("png", "jpeg", "webp"):
        file = saved(photo(), format, icc_profile=profile, exif=exif_bytes(tags), quality=100, lossless=True)
        sample.add(f"cat.{format}", file, opened(file), photograph=True, profile=profile, exif=tags)
    return sample


def extensions(folder):
    sample = Sample(folder)
    jpeg = saved(photo(), "JPEG")
    sample.add("really-a-jpeg.png", jpeg, opened(jpeg), photograph=True)
    for number, name in enumerate(["really-a-png.jpg", "UPPER.PNG", "no-extension", "image.dat"]):
        sample.add(name, saved(swatch(number)), swatch(number))
    return sample


def deep_samples(folder):
    sample = Sample(folder)
    levels = np.arange(256).reshape(16, 16)
    grey, twelve = (levels * 257).astype(np.uint16), (levels * 4095 / 255).round().astype(np.uint16)
    colour = np.dstack([grey, grey.T, grey[::-1]]) ^ np.uint16(1)
    rgb = np.dstack([levels, levels.T, levels[::-1]]).astype(np.uint8)
    heights, unit = (levels * 8.5 - 1000).astype(np.float32), (levels / 255).astype(np.float32)
    sample.add("grey.png", saved(grey), grey, rgb=as_rgb(levels))
    sample.add("twelve-bit.png", saved(twelve), twelve, rgb=as_rgb(levels))
    sample.add("colour.png", imagecodecs.png_encode(colour), colour, rgb=rgb)
    sample.add("grey.tif", tiff(grey, byteorder=">"), grey, rgb=as_rgb(levels))
    sample.add("colour.tif", tiff(colour, compression="lzw"), colour, rgb=rgb)
    planes = tiff(np.moveaxis(colour, 2, 0), photometric="rgb", planarconfig="separate")
    sample.add("planes.tif", planes, colour, rgb=rgb)
    sample.add("heights.tif", tiff(heights), heights, rgb=as_rgb(levels))
    sample.add("unit.tif", tiff(unit), unit, rgb=as_rgb(levels))
    sample.add("scan.dcm", dicom(twelve), twelve, rgb=as_rgb(levels))
    sample.add("IM0001", dicom(twelve, "MONOCHROME1"), twelve, rgb=as_rgb(255 - levels))
    return sample


def palettes_and_alpha(folder):
    sample = Sample(folder)
    indices = np.arange(48, dtype=np.uint8).reshape(6, 8) % 3
    colours = np.array([(255, 0, 0), (0, 128, 0), (1, 2, 3)], np.uint8)
    image = Image.fromarray(indices)
    image.putpalette(colours.tobytes())
    for format in ("png", "gif", "bmp", "tiff"):
        sample.add(f"palette.{format}", saved(image, format), colours[indices], index=indices)
    see_through = np.dstack([colours[indices], (indices != 1) * np.uint8(255)])
    sample.add(
        "see-through.png", saved(image, transparency=1), see_through, index=indices, rgb=colours[indices]
    )
    bits = indices % 2
    for format in ("png", "bmp", "tiff"):
        sample.add(f"one-bit.{format}", saved(bits > 0, format), bits * 255, index=bits)
    alpha = np.full((96, 128), 255, np.uint8)
    opaque = np.dstack([photo(), alpha])
    sample.add("opaque.png", saved(opaque), photo(), photograph=True)
    alpha[0, 0] = 254
    for name, pixels in [("rgba.png", photo()), ("grey-alpha.png", photo()[..., 0])]:
        sample.add(name, saved(np.dstack([pixels, alpha])), np.dstack([pixels, alpha]))
    return sample


def class_map(classes, cell=5, dtype=np.uint8):
    cells = np.random.default_rng(classes).integers(0, classes, (120 // cell, 160 // cell))
    return cells.repeat(cell, 0).repeat(cell, 1).astype(dtype)


def masks(folder):
    sample = Sample(folder)
    many = class_map(1000, dtype=np.uint16)
    as_bytes = np.dstack([many % 256, many // 256, 0 * many]).astype(np.uint8)
    for name, mask in {"2": class_map(2), "150": class_map(150), "noisy": class_map(200, cell=1)}.items():
        for format in ("png", "tiff", "bmp", "ppm"):
            sample.add(f"{name}.{format}", saved(mask, format), mask, index=mask)
    sample.add("1000.png", saved(many), many, index=many)
    sample.add("1000.tif", tiff(many.astype(np.int32)), many.astype(np.int32))
    sample.add("1000-in-colour.png", saved(as_bytes), as_bytes)
    sample.add("1000-in-colour.webp", saved(as_bytes, "WEBP", lossless=True), as_bytes)
    sample.add("21.pgm", b"P5 160 120 20\n" + class_map(21).tobytes(), class_map(21))
    jpeg = saved(class_map(2, cell=20) * 255, "JPEG", quality=100)
    sample.add("2.jpg", jpeg, opened(jpeg))
    return sample


def other_formats(folder):
    sample = Sample(folder, turned=1)
    cat, best = Image.fromarray(photo()), {"quality": 98, "subsampling": "4:4:4"}
    sample.add("cmyk.jpg", saved(cat.convert("CMYK"), "JPEG", **best), photo(), rgb=photo(), psnr=35)
    sample.add("cmyk.tif", saved(cat.convert("CMYK"), "TIFF"), photo())
    for name, file in {
        "progressive.jpg": saved(cat, "JPEG", progressive=True),
        "grey.jpg": saved(cat.convert("L"), "JPEG", quality=95),
        "cat.webp": saved(cat, "WEBP", quality=95),
        "cat.bmp": saved(cat, "BMP"),
    }.items():
        sample.add(name, file, opened(file), photograph=True)
    two = saved(cat, "MPO", save_all=True, append_images=[Image.fromarray(photo(9))], **best)
    sample.add("two-pictures.jpg", two, opened(two))
    sample.add("with-video.jpg", saved(cat, "JPEG", **best) + b"\0\0\0\x18ftypmp42", opened(two))
    sample.add("cat.avif", saved(cat, "AVIF", speed=10, **best), photo(), psnr=35)
    sample.add("phone.heic", HEIC, np.rot90(quadrants(), -1), stored=quadrants(), psnr=25)
    return sample


def frames(folder):
    sample = Sample(folder)
    photos = np.stack([photo(number) for number in range(3)])
    drawings = np.stack([np.roll(quadrants(), 10 * number, axis=1) for number in range(3)])
    for format, stack in {"tiff": photos, "png": photos, "webp": photos, "gif": drawings}.items():
        first, *rest = map(Image.fromarray, stack)
        file = saved(first, format, save_all=True, append_images=rest, lossless=True)
        sample.add(f"frames.{format}", file, stack, rgb=stack[0])
    return sample


def broken_files(folder):
    sample = Sample(folder)
    sample.add("sound.png", saved(swatch()), swatch())
    broken = {"empty.png": (b"", "empty"), "text.jpg": (b"404 Not Found", "not an image")}
    for format in ("png", "jpeg", "tiff", "gif", "bmp", "webp"):
        file = saved(photo(), format)
        broken[f"cut.{format}"] = (file[: len(file) // 2], "truncated")
    for name, (file, cause) in broken.items():
        sample.write(name, file)
        sample.refused[name] = cause
    return sample


def junk(folder):
    sample = Sample(folder, attachments={"annotations.json": b'{"images": []}', "cat/BMW.txt": b"BMW, " * 9})
    sample.add("cat/1.png", saved(swatch()), swatch(), label="cat")
    for name in (".DS_Store", "cat/._1.png", "cat/Thumbs.db", "__MACOSX/cat/1.png", ".cache/2.png"):
        sample.write(name, saved(swatch(1)))
    for name, content in sample.attachments.items():
        sample.write(name, content)
    return sample


def odd_names(folder):
    sample = Sample(folder)
    for number, name in enumerate(["a b.png", "100%25 #1+2?.png", "猫/кот.png", "-rf.png", "a&b=c;d.png"]):
        sample.add(name, saved(swatch(number)), swatch(number), label="猫" if "/" in name else None)
    sample.write(unicodedata.normalize("NFD", "été/é.png"), saved(swatch(7)))
    sample.images["été/é.png"] = Expected(swatch(7), label="été")
    # The decomposed spelling sorts first.
    sample.write("ñ.png", saved(swatch(9)))
    sample.write(unicodedata.normalize("NFD", "ñ.png"), saved(swatch(8)))
    sample.images["ñ.png"] = Expected(swatch(8))
    sample.refused["ñ.png"] = "same name"
    return sample


def unsafe_names(folder):
    names = ["sound.png", "../up.png", "/root.png", "a/../../b.png", "bell\a.png"]
    sample = Sample(tar(folder / "unsafe.tar", {name: saved(swatch()) for name in names}))
    sample.images["sound.png"] = Expected(swatch())
    sample.refused = dict.fromkeys(names[1:4], "relative path") | {"bell\\x07.png": "control character"}
    return sample


def symlink_loops(folder):
    sample = Sample(folder, notices=["Symlink loops"])
    sample.add("cat/1.png", saved(swatch()), swatch(), label="cat")
    (folder / "cat/up").symlink_to("..")
    (folder / "itself").symlink_to("itself")
    return sample


def spreadsheet(folder):
    sample = Sample(folder, notices=["images/3.png", "gone.png (metadata.csv line 7)"])
    rows = [
        "Our pets;;",
        ";;",
        "File_Name;Label;note",
        "images\\1.png;cat;sleeps, mostly",
        ";;",
        'Images\\2.PNG;Dachshund é;"says ""woof""; =1+1"',
        "images\\gone.png;cat;",
        "",
    ]
    sample.write("metadata.csv", "\r\n".join(rows).encode("utf-8-sig"))
    described = [
        ("cat", {"note": "sleeps, mostly"}),
        ("Dachshund é", {"note": 'says "woof"; =1+1'}),
        (None, {}),
    ]
    for number, (label, metadata) in enumerate(described, 1):
        sample.add(
            f"images/{number}.png", saved(swatch(number)), swatch(number), label=label, metadata=metadata
        )
    return sample


def splits(folder):
    sample = Sample(folder)
    for number, name in enumerate(["train/cat/1.png", "train/dog/1.png", "val/cat/2.png"]):
        sample.add(name, saved(swatch(number)), swatch(number), label=name.split("/")[1])
    return sample


def tar_archive(folder):
    files = {"./cat/1.png": saved(photo()), "./cat/._1.png": b"junk", "./dog/2.png": saved(swatch())}
    files["./metadata.jsonl"] = b'{"file_name": "cat/1.png", "age": 3}\n{"file_name": "dog/2.png"}\n'
    cat = Expected(photo(), photograph=True, label="cat", metadata={"age": 3})
    images = {"cat/1.png": cat, "dog/2.png": Expected(swatch(), label="dog")}
    return Sample(tar(folder / "pets.tar.gz", files), images)


def zip_archive(folder):
    with zipfile.ZipFile(folder / "pets.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pets/猫/1.png", saved(swatch()))
        archive.writestr("__MACOSX/pets/猫/._1.png", b"junk")
        archive.writestr("README", b"Pets")
    return Sample(folder / "pets.zip", {"pets/猫/1.png": Expected(swatch(), label="猫")}, {"README": b"Pets"})


def webdataset(folder):
    sample = Sample(folder)
    for shard in range(2):
        files = {"0.cls": b"%d" % shard, "0.png": saved(swatch(shard))}
        tar(folder / f"{shard}.tar", files | {"1.png": saved(swatch(9)), "1.cls": b"7\n"})
        sample.images[f"{shard}.tar/0.png"] = Expected(swatch(shard), label=shard)
        sample.images[f"{shard}.tar/1.png"] = Expected(swatch(9), label=7)
    return sample


SAMPLES = {
    build.__name__: build
    for build in (
        *(orientations, profiles, extensions, deep_samples, palettes_and_alpha, masks, other_formats, frames),
        *(broken_files, junk, odd_names, unsafe_names, symlink_loops, spreadsheet, splits),
        *(tar_archive, zip_archive, webdataset),
    )
}


def arrays():
    """Arrays that must come back with the same shape, dtype and values."""
    rng = np.random.default_rng(0)
    return {
        "float": photo().astype(np.float32) / 255,
        "float16": photo()[..., 0].astype(np.float16),
        "not-finite": np.array([[np.nan, np.inf], [-1e300, 0.5]]),
        "bool": class_map(2) > 0,
        "bool-channels": photo() > 99,
        "16-bit": photo().astype(np.uint16) * 201,
        "negative": rng.integers(-(2**40), 2**40, (5, 7)),
        "strided": class_map(200, cell=1)[::-2, ::3].T,
        "mask": class_map(150),
        "mask-of-1000": class_map(1000, dtype=np.int32),
        "one-channel": class_map(9)[..., None],
        "bands": rng.integers(0, 9999, (6, 7, 13), np.uint16),
        "one-pixel": np.array([[7]], np.uint8),
    }


def bad_arrays():
    """Arrays that must be refused, each with words of the advice."""
    return {
        "channels-first": (np.moveaxis(photo(), 2, 0), "moveaxis"),
        "batch": (photo()[None], "one by one"),
        "flat": (np.arange(9), "height × width"),
        "empty": (np.zeros((0, 5), np.uint8), "height × width"),
        "complex": (np.ones((4, 4), complex), "integers, floats or bools"),
        "objects": (np.full((4, 4), None), "integers, floats or bools"),
    }
