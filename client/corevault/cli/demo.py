"""`corevault demo`: the whole data path, on a throwaway vault."""

import math
import shutil
import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import corevault
from corevault.cli import terminal
from corevault.cli.put import summary
from corevault.cli.terminal import size_text
from corevault_engine.errors import BadInput, MissingExtra, NotFound, Unavailable, needs_extra
from corevault_engine.files import explained
from corevault_engine.images.items import Item, Notice, Pixels, Refusal
from corevault_engine.settings import PutOptions

MAX_IMAGES, ROWS_SHOWN, PICTURES_SHOWN, TILE = 300, 10, 3, 384
MODEL = "timm/resnet18.a1_in1k"
SAMPLES = ("astronaut.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "camera.png", "brick.png")


def demo(
    folder: Annotated[
        Path | None,
        typer.Argument(help=f"Your own images; the first {MAX_IMAGES} are used. [default: samples]"),
    ] = None,
    picture: Annotated[Path, typer.Option(help="Where the side-by-side picture goes.")] = Path(
        "corevault-demo.png"
    ),
) -> None:
    """Store photographs in a throwaway vault, lose two of its five stores, and use them."""
    from corevault._embedded import EmbeddedBackend
    from corevault_engine.vault.creation import create_vault

    items = _items(folder)
    with tempfile.TemporaryDirectory(prefix="corevault-demo-") as scratch:
        home, key_file = Path(scratch, "vault"), Path(scratch, "key")
        create_vault(home, key_file=key_file).close()
        with corevault.Vault(EmbeddedBackend(home, key_file)) as vault:
            photos = vault.dataset("photos")
            terminal.show("1. Storing the images in five folders, of which any three can give them back.")
            report = photos._put_all(items, PutOptions())
            terminal.say_refused(report.refused)
            if not len(photos):
                raise BadInput(f"There are no images in {folder}.")
            status = vault.status()
            terminal.show(
                f"{summary(report)}\nAll five stores together hold {size_text(status.stored_bytes)}."
            )

            terminal.show("\n2. Auditing what the stores hold.")
            audit = vault.audit()
            terminal.show("\n".join([f"Verdict: {audit.verdict}.", *audit.reasons]))

            terminal.show("\n3. Deleting two of the five stores, and reading everything back.")
            for store in status.stores[:2]:
                shutil.rmtree(store.location)
            _read_back(photos, folder, picture)

            terminal.show(f"\n4. Classifying from the three that are left, with {MODEL}.")
            _classify(photos)


def _items(folder: Path | None) -> Iterator[Item | Refusal | Notice]:
    from corevault_engine.images.folders import walk

    if folder:
        return islice(walk(folder), MAX_IMAGES)
    with needs_extra("plots", "The demo, without a folder of your own,"):
        import skimage
    return (Item(name, str(Path(skimage.__file__).with_name("data") / name)) for name in SAMPLES)


def _read_back(photos: corevault.Dataset, folder: Path | None, picture: Path) -> None:
    import numpy as np
    from PIL import Image

    from corevault_engine.images import pictures, sources

    strips: list[Pixels] = []
    rows, stored = [], set(photos)
    for item in (item for item in _items(folder) if isinstance(item, Item) and item.name in stored):
        info, back = photos.info(item.name), photos.get(item.name, mode="rgb")
        original = pictures.read(bytes(sources.load(item.source)), mode="rgb")
        error = np.abs(original.astype(np.int16) - back)
        mean_square = float(np.mean(np.square(error, dtype=np.int32)))
        psnr = 10 * math.log10(255**2 / mean_square) if mean_square else math.inf
        rows.append((item.name, info.kind, size_text(info.source_size), size_text(info.size), psnr))
        if len(strips) < PICTURES_SHOWN and back.ndim == 3:
            strips.append(_strip(original, back, np.minimum(16 * error, 255).astype(np.uint8), psnr))
    shown = ((*row[:-1], f"{row[-1]:.2f}") for row in rows[:ROWS_SHOWN])
    terminal.show_table(("image", "stored as", "source", "record", "PSNR, dB"), shown)
    terminal.show(f"All {len(rows)} came back; the lowest PSNR is {min(row[-1] for row in rows):.2f} dB.")
    if strips:
        with explained(picture):
            Image.fromarray(np.vstack(strips)).save(picture, "PNG")
        terminal.show(f"Side by side: {picture}")


def _classify(photos: corevault.Dataset) -> None:
    try:
        predictions = list(islice(photos.classify(MODEL, batch_size=ROWS_SHOWN), ROWS_SHOWN))
    except MissingExtra:
        terminal.show("This step needs torch. In a clone, run: .venv/bin/pip install -e '.[torch]'")
    except (NotFound, Unavailable) as error:  # the model is downloaded, and the rest has worked without it
        terminal.show(f"Skipped. {error}")
    else:
        rows = ((found.name, found.top[0].name, f"{found.top[0].score:.0%}") for found in predictions)
        terminal.show_table(("image", "best class", "score"), rows)


def _strip(original: Pixels, back: Pixels, difference: Pixels, psnr: float) -> Pixels:
    import numpy as np
    from PIL import Image, ImageDraw, ImageOps

    strip = Image.new("RGB", (3 * TILE, TILE + 28), "white")
    captions = ("original", f"from three stores: {psnr:.1f} dB", "difference, 16 times over")
    for column, (pixels, caption) in enumerate(zip((original, back, difference), captions, strict=True)):
        strip.paste(ImageOps.fit(Image.fromarray(pixels), (TILE, TILE)), (column * TILE, 28))
        ImageDraw.Draw(strip).text((column * TILE + 6, 5), caption, "black", font_size=16)
    return np.asarray(strip)
