"""All the tests, run alike on the vault's sample and on the controls. None of them sees a key."""

from collections.abc import Sequence

from numpy.random import Generator

from corevault_engine.audit import nmi, randomness
from corevault_engine.audit.pieces import Piece, neighbourhoods
from corevault_engine.audit.report import Examination, Finding, Nmi, Reassembly
from corevault_engine.audit.signatures import signatures
from corevault_engine.audit.significance import corrected, rounded

NMI = "NMI"
SHAPE = "shape linkage"
CONTRACTION = "trial contraction"


def examine(pieces: Sequence[Piece], reassembly: Reassembly | None, random: Generator) -> Examination:
    """`reassembly` is given where cores can be read without a secret."""
    distinct = randomness.without_copies(pieces)
    counts = randomness.byte_counts(distinct)
    neighbours = neighbourhoods(pieces)
    information = nmi.between_neighbours(neighbours, random)
    findings = [
        _nmi_finding(information),
        randomness.uniformity(distinct, counts),
        randomness.repeated_blocks(distinct),
        randomness.repeated_nonces(distinct),
        randomness.parity(neighbours),
        signatures(pieces),
        *_core_findings(reassembly),
    ]
    shares = 256 * counts.sum(axis=0) / max(counts.sum(), 1)
    return Examination(corrected(findings), information, reassembly, rounded(shares))


def _nmi_finding(information: Nmi | None) -> Finding:
    if not information:
        return Finding(NMI, "too few neighbours")
    link, unrelated, noise = information.linkage, information.unrelated, information.random
    return Finding(
        NMI,
        f"neighbours {link.observed:.4f}, unrelated {sum(unrelated) / len(unrelated):.4f}, "
        f"random {sum(noise) / len(noise):.4f}; picks {link.picked:.0%} (chance {1 / link.candidates:.0%})",
        link.p,
    )


def _core_findings(found: Reassembly | None) -> list[Finding]:
    if not found:
        return [Finding(test, "no cores could be read") for test in (SHAPE, CONTRACTION)]
    return [
        Finding(test, f"puts {share:.0%} of {found.images} images back together", link.p)
        for test, share, link in (
            (SHAPE, found.by_shape, found.shape),
            (CONTRACTION, found.by_contraction, found.contraction),
        )
    ]
