"""What an audit found, as plain data.

A token that may not read can fetch these, so they hold no name, label, pixel or credential.
"""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["leak detected", "no leak detected", "inconclusive"]


@dataclass(frozen=True)
class Finding:
    """One test's result."""

    test: str
    evidence: str
    p: float | None = None  # the most that chance could explain it; None if the test does not apply
    corrected_p: float | None = None  # by Holm's method, for all the tests that applied
    leak: bool = False

    @property
    def outcome(self) -> str:
        return "n/a" if self.p is None else "LEAK" if self.leak else "pass"


@dataclass(frozen=True)
class Linkage:
    """How well a score tells true neighbours from strangers."""

    candidates: int  # so chance picks 1 in this many
    picked: float  # the share whose true neighbour scores highest
    observed: float  # the mean score of true neighbours
    null: list[float]  # the same mean, for some of the random pairings
    permutations: int
    p: float


@dataclass(frozen=True)
class Nmi:
    window_bytes: int
    matrix: list[list[float]]  # row i and column i are neighbours; all other pairs are unrelated
    random: list[float]  # between the rows' bytes and random ones
    linkage: Linkage

    @property
    def neighbours(self) -> list[float]:
        return [row[i] for i, row in enumerate(self.matrix)]

    @property
    def unrelated(self) -> list[float]:
        return [value for i, row in enumerate(self.matrix) for j, value in enumerate(row) if i != j]


@dataclass(frozen=True)
class Reassembly:
    """What becomes of a shuffled heap of bare cores."""

    images: int
    by_shape: float  # the share of images put back whole by matching ranks alone
    by_contraction: float  # and by keeping the smoothest of the trial contractions that fit
    shape: Linkage
    contraction: Linkage


@dataclass(frozen=True)
class Examination:
    """All the tests, on the vault's sample or on a control."""

    findings: list[Finding]
    nmi: Nmi | None
    reassembly: Reassembly | None
    byte_shares: list[float]  # how common each of the 256 values is, where 1 is even


@dataclass(frozen=True)
class Control:
    name: str
    must_be_caught_by: list[str]  # none: it must pass every test
    as_expected: bool
    findings: list[Finding]


@dataclass(frozen=True)
class OwnCores:
    """The vault's own cores, as if they were stored bare. Figures only, and no part of the verdict."""

    nmi: Nmi | None
    reassembly: Reassembly


@dataclass(frozen=True)
class StoreView:
    location: str
    site: str | None  # its host or disk
    problem: str | None  # why it could not be examined
    shards: int
    strays: int  # objects that are neither this vault's shards nor its marker
    strays_read: int
    bytes_read: int
    anonymous: bool | None  # whether it can be read without credentials; None for a folder, or if unknown


@dataclass(frozen=True)
class Exposure:
    """What the stores learn, or could do together, whatever the bytes look like. Stores count from 1."""

    linked_by_size: float | None  # how often a shard's size picks its neighbour in another store
    linked_by_time: float | None
    linked_by_chance: float | None
    shared_sites: list[list[int]]
    shared_credentials: list[list[int]]
    parties: int  # stores that share a host, a disk or credentials count as one
    parties_to_read: int
    key_needed: bool  # besides those parties
    parties_to_lose: int


@dataclass(frozen=True)
class AuditReport:
    verdict: Verdict
    reasons: list[str]
    broken: bool  # a control went wrong, so nothing here can be trusted
    created: float  # seconds since 1970
    seconds: float
    privacy: str
    needed: int
    false_alarm_rate: float  # at most, for each audit
    stores: list[StoreView]
    content: Examination
    exposure: Exposure
    controls: list[Control]
    bare_cores: Examination  # the first control, in full
    control_picture: str  # a PNG in base64: synthetic images, put back together from their cores
    vault_picture: str | None  # stored bytes contracted as if they were cores; only if no leak was detected
    own_cores: OwnCores | None  # if asked for, and if enough images have cores


@dataclass(frozen=True)
class AuditSummary:
    id: int
    created: float
    verdict: Verdict
