"""Data whose answer is known, put through the same tests in every audit.

Between them the leaky controls must trip every test. The seed is fixed, so that chance alone never
makes an audit call itself broken.
"""

import io
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from corevault_engine.audit.battery import CONTRACTION, NMI, SHAPE, examine
from corevault_engine.audit.pieces import Piece
from corevault_engine.audit.randomness import PARITY, REPEATED_BLOCKS, REPEATED_NONCES, UNIFORMITY
from corevault_engine.audit.reassembly import Core, paper_cores, paper_heap, reassemble
from corevault_engine.audit.report import Control, Examination
from corevault_engine.audit.signatures import SIGNATURES
from corevault_engine.tensor.quantizers import Quantized

IMAGES, SIDE, ERROR = 32, 64, 0.04
_BLOCKS, _PIECE_BYTES = 32, 1024


class Controls(NamedTuple):
    results: list[Control]
    bare_cores: Examination
    reassembled: list[list[Core]]


def run_controls() -> Controls:
    random, trains = np.random.default_rng(1), _bare_cores()
    reassembly, reassembled = reassemble(paper_heap(trains), random)
    cores = [
        Piece(position, core.codes.tobytes(), image)
        for image, train in enumerate(trains)
        for position, core in enumerate(train)
    ]
    bare = examine(cores, reassembly, random)

    noise = [Piece(at, random.bytes(_PIECE_BYTES), block) for block in range(_BLOCKS) for at in range(3)]
    array_file = io.BytesIO()
    np.save(array_file, trains[0][0].codes)
    # Sealing before a 1-of-2 erasure code gives each store the same bytes.
    careless = [piece._replace(position=at) for piece in noise[::3] for at in range(2)]
    careless.append(Piece(0, array_file.getvalue(), None, object_size=array_file.tell()))
    results = [
        _judge("bare cores", bare, [UNIFORMITY, SHAPE, CONTRACTION]),
        _judge(
            "careless sealing",
            examine(careless, None, random),
            [NMI, REPEATED_BLOCKS, REPEATED_NONCES, PARITY, SIGNATURES],
        ),
        _judge("random bytes", examine(noise, None, random), []),
    ]
    return Controls(results, bare, reassembled)


@cache
def _bare_cores() -> list[list[Quantized]]:
    random = np.random.default_rng(0)
    return [paper_cores(synthetic_image(random), ERROR) for _ in range(IMAGES)]


def _judge(name: str, examination: Examination, catchers: list[str]) -> Control:
    caught = {finding.test for finding in examination.findings if finding.leak}
    return Control(
        name, catchers, caught.issuperset(catchers) if catchers else not caught, examination.findings
    )


def synthetic_image(random: Generator) -> NDArray[np.uint8]:
    """A few shapes against a sky. Their number varies, and so do the ranks, as in photographs."""
    sky = np.linspace(random.integers(0, 256, 3), random.integers(0, 256, 3), SIDE)
    image = Image.fromarray(np.repeat(sky[:, None], SIDE, axis=1).astype(np.uint8))
    draw = ImageDraw.Draw(image)
    for _ in range(random.integers(2, 12)):
        x, y, radius, turn = random.integers((4, 4, 5, 0), (SIDE - 4, SIDE - 4, SIDE // 4, 360)).tolist()
        colour = tuple(random.integers(0, 256, 3).tolist())
        draw.regular_polygon((x, y, radius), int(random.choice([3, 4, 24])), turn, colour)
    return np.asarray(image)
