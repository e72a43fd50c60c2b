"""What the vault's own cores would give away if they were stored bare, as the paper stores them."""

import time
from contextlib import suppress

import numpy as np
from numpy.random import Generator

from corevault_engine import records
from corevault_engine.audit import nmi
from corevault_engine.audit.reassembly import Core, Heap, reassemble
from corevault_engine.audit.report import OwnCores
from corevault_engine.catalog import audits
from corevault_engine.errors import Corrupt, Unavailable
from corevault_engine.results import Stored
from corevault_engine.tensor.ht import HTTensor
from corevault_engine.tensor.quantizers import quantize_uniform
from corevault_engine.vault import reading
from corevault_engine.vault.opened import OpenVault

MIN_IMAGES, MAX_IMAGES = 8, 40
PATCHES = 128  # of each image
READ_SECONDS = 3.0
_HALVES = "ap,chwa"


def study(vault: OpenVault, random: Generator) -> OwnCores | None:
    """None if too few images with cores can be read."""
    with vault.catalog.reading() as connection:
        images = audits.some_images_with_cores(connection, MAX_IMAGES)
    networks, deadline = [], None
    for image in images:
        with suppress(Unavailable, Corrupt):
            ((entry, record),) = reading.read_run(vault, next(reading.runs(vault, reading.places([image]))))
            networks.append(_halves(records.split_cores(Stored(reading.to_info(entry), record))[1]))
        deadline = deadline or time.monotonic() + READ_SECONDS  # the first image also loads the codec
        if time.monotonic() > deadline:
            break
    if len(networks) < MIN_IMAGES:
        return None
    neighbours = [[quantize_uniform(half).codes.tobytes() for half in halves] for halves in networks]
    return OwnCores(
        nmi.between_neighbours(neighbours, random), reassemble(Heap(_HALVES, networks), random)[0]
    )


def _halves(data: bytes) -> list[Core]:
    """The network cut at its last bond: the core of the patches, and the other cores contracted."""
    from tensorly.tt_tensor import TTTensor

    from corevault_engine import codec

    network = codec.cores(data)
    if isinstance(network, HTTensor):
        patches = network.frames[-1].T
        rest = HTTensor(network.tree, [*network.frames[:-1], np.eye(len(patches))], network.transfers)
    else:
        patches = network.factors[-1][..., 0]
        rest = TTTensor([*network.factors[:-1], np.eye(len(patches))[..., None]])
    spread = patches[:, :: -(-patches.shape[1] // PATCHES)]
    return [spread.astype(np.float32), rest.to_tensor().astype(np.float32)]
