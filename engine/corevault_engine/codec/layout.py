"""The format's constants, and the records that Python and the kernels share.

A tile's last core is a list of slices. Slice s = 64 * channel + 8 * y + x holds one value for each patch.
"""

import numpy as np

from corevault_engine.kernels.pointers import viewer

TILE = 512  # the longest side of a tile, in pixels
MAX_PATCHES = (TILE // 8) ** 2
SMALL_PATCHES = 128  # a tile with fewer has its own tables, and one rANS state
LANES = 16
STATES = 2 * LANES  # groups take turns with two sets of rANS states, so that a CPU can overlap them
MAX_PITCH = MAX_PATCHES + 32
LINE = 3 * (TILE + 64) + 32  # bytes between lines of a strip of pixels

PROB_BITS = 11  # a table's frequencies add up to 2**PROB_BITS
STATE_LOW = 1 << 16  # rANS states stay in [2**16, 2**32)
ESCAPE = -128  # this symbol stands for a raw 16-bit value
LEVELS = 40  # classes of expected magnitude, three to an octave
PADDING = LEVELS  # the level of the zeros that fill a slice up to whole vectors; they cost nothing
MEAN_TABLES = 2 * (LEVELS + 1)  # each level has a table for even and for odd states, then one for means
MODE_TABLES = MEAN_TABLES + LEVELS + 1
TABLES = MODE_TABLES + 8
DROPPED = (
    32  # the mode of an all-zero slice; any other is 2 * the shift of its levels, + 1 to skip quiet groups
)
QUIET = 4  # a group of LANES patches is quiet when all its levels are under this
PARENTS = 16
SCALE = 512  # the fixed-point unit of expected magnitudes
CELLS = 128  # the trellis tells magnitudes apart in sixteenths of a step, up to eight steps

MAX_CANDIDATES = 512
MAX_TURNS = 4096
MAX_WORDS = 2 * 192 * (MAX_PATCHES + 1) + 2 * STATES  # in a tile's stream
MARGIN = MAX_PATCHES + 64  # words that a corrupt slice can read past either end of the stream
SAMPLE_PATCHES = 2048
BINS = 96  # of a histogram of magnitudes, four to an octave

HT, COLOUR, LAPPED, WIDE = 1, 2, 4, 8  # the header's flags


def _record(**fields: object) -> np.dtype[np.void]:
    """Arrays start on cache lines."""
    formats = [np.dtype(kind) for kind in fields.values()]  # type: ignore[call-overload]
    offsets, end = [], 0
    for kind in formats:
        offsets.append(end + -end % (64 if kind.itemsize > 8 else 8))
        end = offsets[-1] + kind.itemsize
    return np.dtype(
        {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": end + -end % 8}
    )


CODER = _record(
    parents=("i4", (192, PARENTS)),  # the rows of the history that predict each slice
    weights=("u2", (192, PARENTS + 1)),  # their weights, then a constant
    slots=("u1", (TABLES, 1 << PROB_BITS)),  # the symbol of each; wider entries would miss the cache
    spans=("u4", (TABLES, 256)),  # symbol << 24 | first slot << 12 | frequency
    costs=("u4", (LEVELS + 1, CELLS)),  # see trellis.py
)

CANDIDATES = _record(
    count="i8",
    starts=(
        "i4",
        MAX_CANDIDATES + 1,
    ),  # candidate i turns the pairs of slices from starts[i] to starts[i + 1]
    pairs=("i4", (MAX_TURNS, 2)),
)

MODEL = _record(
    filters=("f4", (2, 4, 4)),  # the pre-filter and the post-filter
    gains=("f4", (2, 2, 64)),  # for the fast DCT: [analysis or synthesis][lapped][8 * y + x]
    expansions=("i4", (256, 8)),  # for each mask of eight lanes, how many bits are set below each
    popcounts=("u1", 256),
    errors=("f4", 2 * BINS),  # a bin's squared error in steps, by its distance from the step's bin
    small=CODER,
    large=CODER,
    tt=CANDIDATES,
    ht=CANDIDATES,
)

WORKSPACE = _record(
    # The image.
    flags="i8",
    channels="i8",
    height="i8",
    width="i8",
    pixels="i8",  # an address
    colour=("f4", (3, 3)),  # [pixel channel][core channel]
    turn_count="i8",
    turn_sources=("i4", MAX_TURNS),  # the candidate of each
    turn_pairs=("i4", (MAX_TURNS, 2)),
    turn_angles=("f4", (MAX_TURNS, 2)),  # cosine and sine
    # The tile.
    origin="i8",  # the address of its first pixel
    tile_height="i8",
    tile_width="i8",
    rows="i8",
    cols="i8",
    patches="i8",
    padded="i8",  # patches, rounded up to whole vectors
    pitch="i8",  # elements between slices
    step="f4",
    modes=("i2", 192),
    states=("u4", STATES),
    trellis=("i2", LANES),
    head="i8",  # the stream's next rANS word
    tail="i8",  # and the end of its escaped values
    digest="i8",
    groups=(
        "i2",
        (192, MAX_PATCHES // LANES),
    ),  # for each slice, the first patch of every group that is coded
    group_counts=("i8", 192),
    levels=("u2", MAX_PITCH),
    expected=("u2", MAX_PITCH),
    magnitudes=("i2", MAX_PITCH + 2 * TILE // 8),
    scales=("f4", 64),
    block=("f4", (192, 8)),
    beside=("f4", (24, 8, 8)),
    above=("f4", (TILE // 64 + 2, 24, 4, 8)),
    packed=("u4", (8, 8)),
    strip=("u1", (8, LINE)),
    core=("i2", 192 * MAX_PITCH),
    history=("u1", 384 * MAX_PITCH),
    words=("u2", MAX_WORDS + 2 * MARGIN),
    # Only the encoder touches the rest.
    header=("u1", 320),
    histogram=("f8", BINS),
    remaining=("f8", BINS),
    bins=("i4", 8),
    wholes=("i2", MAX_PITCH),
    cells=("u2", MAX_PITCH),
    choices=("u2", MAX_PITCH),
    exact=("f4", 192 * MAX_PITCH),
    sample=("f4", 192 * (SAMPLE_PATCHES + 16)),
    symbols=("i2", 192 * MAX_PITCH),
    tables=("u1", 192 * MAX_PITCH),
    escapes=("u2", 192 * MAX_PITCH),
)

# One image of a batch. `data` and `pixels` are addresses; `size` counts the bytes at `data`.
JOB = _record(flags="i8", height="i8", width="i8", pixels="i8", data="i8", size="i8", error="i8")
JOB_BYTES = JOB.itemsize

model_at = viewer("Model", MODEL)
workspace_at = viewer("Workspace", WORKSPACE)
job_at = viewer("Job", JOB)
