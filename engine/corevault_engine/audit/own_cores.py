"""What the paper's scheme alone would give away of the vault's own images."""

import time
from contextlib import suppress

import numpy as np
from numpy.random import Generator
from PIL import Image

from corevault_engine import records
from corevault_engine.audit import nmi
from corevault_engine.audit.reassembly import paper_cores, paper_heap, reassemble
from corevault_engine.audit.report import OwnCores
from corevault_engine.catalog import audits
from corevault_engine.errors import Corrupt, Unavailable
from corevault_engine.results import Stored
from corevault_engine.vault import reading
from corevault_engine.vault.opened import OpenVault

MIN_IMAGES, MAX_IMAGES = 10, 40
SIDE, ERROR = 128, 0.04  # all at one size, so that sizes link nothing
READ_SECONDS = 3.0


def study(vault: OpenVault, random: Generator) -> OwnCores | None:
    """None if too few images with cores can be read."""
    with vault.catalog.reading() as connection:
        images = audits.some_images_with_cores(connection, MAX_IMAGES)
    trains, deadline = [], None
    for image in images:
        with suppress(Unavailable, Corrupt):
            ((entry, record),) = reading.read_run(vault, next(reading.runs(vault, [image])))
            (pixels,) = records.to_pixels([Stored(reading.to_info(entry), record)], mode="rgb")
            small = Image.fromarray(pixels).resize((SIDE, SIDE), reducing_gap=2)
            trains.append(paper_cores(np.asarray(small), ERROR))
        deadline = deadline or time.monotonic() + READ_SECONDS  # the first image also loads the codec
        if time.monotonic() > deadline:
            break
    if len(trains) < MIN_IMAGES:
        return None
    neighbours = [[core.codes.tobytes() for core in train] for train in trains]
    return OwnCores(nmi.between_neighbours(neighbours, random), reassemble(paper_heap(trains), random)[0])
