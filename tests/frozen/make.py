"""Freeze a vault of each privacy model, in the present format: python -m tests.frozen.make

Once a format is released its archive never changes, and every later release must open it.
The images are synthetic, and the key in the archive protects nothing else.
"""

import io
import json
import os
import tempfile
import zipfile
from dataclasses import asdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms

import corevault
from corevault_engine.dispersal.scheme import FORMAT_VERSION
from corevault_engine.settings import PRIVACY_MODELS
from tests.samples import encoded

ARCHIVE = Path(__file__).with_name(f"format-{FORMAT_VERSION}.zip")


def waves(seed, height, width):
    """Smooth colours and some grain, which pass for a photograph."""
    random = np.random.default_rng(seed)
    rows, columns = np.mgrid[:height, :width]
    planes = [
        sum(30 * np.sin(a * rows + b * columns + c) for a, b, c in random.normal(0, 0.15, (4, 3)))
        for _ in range(3)
    ]
    return (128 + np.dstack(planes) + random.normal(0, 3, (height, width, 3))).clip(0, 255).astype(np.uint8)


def put_every_kind(data):
    exif = Image.Exif()
    exif[0x0112] = 6
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    turned = encoded(waves(4, 40, 56), exif=exif, icc_profile=profile)
    palette = io.BytesIO()
    Image.fromarray(waves(5, 12, 12)).quantize(5).save(palette, "PNG")
    data.put("tt.png", waves(0, 75, 101), "wave", {"nested": [1, 0.5, None, "é"]})
    data.put("ht.png", waves(1, 75, 101), 7, format="ht")
    data.put("grey.png", waves(2, 33, 47)[..., 0], psnr=30)
    data.put("grey-ht.png", waves(3, 32, 32)[..., 0], psnr=35, format="ht")
    data.put_many(
        [
            ("turned.png", turned),
            ("palette.png", palette.getvalue()),
            ("deep.png", waves(6, 9, 11)[..., 0].astype(np.uint16) * 257),
            ("float.tif", waves(7, 9, 11)[..., 0].astype(np.float32) / 3),
            ("notes/é.json", b'{"an": "attachment"}'),
            ("overwritten.txt", b"the first"),
            ("deleted.txt", b"gone"),
        ]
    )
    data.put("exact.png", waves(8, 16, 16), exact=True)


def freeze(root, privacy):
    """Returns what each image must be read as."""
    os.environ["COREVAULT_KEY_FILE"] = str(root / f"{privacy}.key")
    with corevault.create(root / privacy, privacy=privacy) as vault:
        data = vault.dataset("frozen")
        put_every_kind(data)
        if privacy != "half-open":  # its packs are like an encrypted vault's, and the archive stays small
            data.put("two-blocks.txt", b"0123456789" * 10_000)
        data.delete("deleted.txt")
        vault.compact(now=True)
        data.relabel("grey.png", "relabelled")
        data.put("overwritten.txt", b"the second", overwrite=True)
        infos = list(data.infos(attachments=True))
        (root / f"{privacy}.json").write_text(json.dumps([asdict(info) for info in infos], indent=1))
        return {
            info.name: np.frombuffer(data.download(info.name), np.uint8)
            if info.kind == "attachment"
            else data.get(info.name)
            for info in infos
        }


def main():
    with (
        tempfile.TemporaryDirectory() as scratch,
        zipfile.ZipFile(ARCHIVE, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        root = Path(scratch)
        for privacy in PRIVACY_MODELS:
            np.savez(root / f"{privacy}.npz", **freeze(root, privacy))
        for file in sorted(path for path in root.rglob("*") if path.is_file()):
            archive.write(file, file.relative_to(root))


if __name__ == "__main__":
    main()
