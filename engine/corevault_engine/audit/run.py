"""One audit, from the sample to the verdict."""

import time
from collections.abc import Sequence

import numpy as np

from corevault_engine.audit import own_cores, pictures
from corevault_engine.audit.battery import examine
from corevault_engine.audit.controls import run_controls
from corevault_engine.audit.exposure import Access, exposure, open_to_one_party, probe
from corevault_engine.audit.listing import Listing
from corevault_engine.audit.report import AuditReport, Control, Examination, StoreView, Verdict
from corevault_engine.audit.sampling import Sample, take_sample
from corevault_engine.audit.significance import FALSE_ALARM_RATE
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.vault.opened import OpenVault

MIN_BYTES = 64 << 10


def audit(vault: OpenVault, *, cores: bool = False) -> AuditReport:
    """Changes nothing. With `cores`, it also decodes a few images, for figures outside the verdict."""
    created, began = time.time(), time.monotonic()
    scheme, random = vault.scheme, np.random.default_rng()
    sample = take_sample(vault)
    access = probe(vault.stores.stores, sample)
    keyless = scheme.privacy == "open"  # so the stores' operators can read the cores too
    readable = len(sample.listings) >= scheme.needed
    own = own_cores.study(vault, random) if (cores or keyless) and readable else None
    content = examine(sample.pieces, own.reassembly if own and keyless else None, random)
    controls = run_controls()

    faults = _faults(controls.results)
    verdict: Verdict
    if faults:
        verdict, reasons = "inconclusive", faults
    elif leaks := _leaks(scheme, sample, content, access):
        verdict, reasons = "leak detected", leaks
    else:
        reasons = _gaps(scheme, sample, content)
        verdict = "inconclusive" if reasons else "no leak detected"
    vault_picture = None
    if verdict == "no leak detected":  # bytes that leak stay out of the report
        stored = b"".join(piece.data[:MIN_BYTES] for piece in sample.pieces if piece.block is not None)
        vault_picture = pictures.of_bytes(stored[:MIN_BYTES], controls.reassembled)
    return AuditReport(
        verdict=verdict,
        reasons=reasons,
        broken=bool(faults),
        created=created,
        privacy=scheme.privacy,
        needed=scheme.needed,
        false_alarm_rate=FALSE_ALARM_RATE,
        stores=[_view(at, vault.stores[at].location, sample, way) for at, way in enumerate(access)],
        content=content,
        exposure=exposure(scheme, access, sample.listings),
        controls=controls.results,
        bare_cores=controls.bare_cores,
        control_picture=pictures.of_cores(controls.reassembled),
        vault_picture=vault_picture,
        own_cores=own if cores else None,
        seconds=time.monotonic() - began,
    )


def _faults(controls: Sequence[Control]) -> list[str]:
    return [
        f"The audit is broken: its control of {control.name} "
        f"{'was not caught as it must be' if control.must_be_caught_by else 'raised an alarm'}. "
        "Trust none of these results; reinstall corevault, and report it if this stays."
        for control in controls
        if not control.as_expected
    ]


def _leaks(scheme: Scheme, sample: Sample, content: Examination, access: Sequence[Access]) -> list[str]:
    leaks = []
    if scheme.privacy == "open" and any(listing.packs for listing in sample.listings.values()):
        leaks.append("The vault is open: each store can read its part. Keep only public data in it.")
    if failed := [finding.test for finding in content.findings if finding.leak]:
        leaks.append(f"What the stores hold does not look random. Failed: {', '.join(failed)}.")
        if any(piece.block is None for piece in sample.pieces):
            leaks.append(
                "There are stray objects. List the stores, and move out what is not corevault's: "
                "it writes only corevault-marker and names made of hex digits."
            )
    if scheme.privacy == "half-open" and len(reached := open_to_one_party(access)) >= scheme.needed:
        leaks.append(
            f"Stores {', '.join(map(str, reached))} share a credential or allow anonymous reads, and any "
            f"{scheme.needed} give the key of a half-open vault. Make each private, with its own credential."
        )
    leaks += [
        f"Store {at + 1} holds copies of other stores' markers, which give it the key. "
        "Remove them, then run `corevault key rotate`."
        for at, count in sorted(sample.key_shares.items())
        if count >= scheme.needed
    ]
    return leaks


def _gaps(scheme: Scheme, sample: Sample, content: Examination) -> list[str]:
    """Why finding nothing would say too little."""
    gaps = [f"Store {at + 1} could not be examined ({why})." for at, why in sorted(sample.problems.items())]
    read = sum(len(piece.data) for piece in sample.pieces if piece.block is not None)
    if read < MIN_BYTES:
        gaps.append(
            f"Too little data: {read:,} bytes of shards were read, and a verdict takes {MIN_BYTES:,}."
        )
    elif scheme.total > 1 and not content.nmi:
        gaps.append("Too few neighbouring shards were read to compare them.")
    return gaps


def _view(position: int, location: str, sample: Sample, access: Access) -> StoreView:
    listing = sample.listings.get(position, Listing())
    pieces = [piece for piece in sample.pieces if piece.position == position]
    return StoreView(
        location=location,
        site=access.site,
        problem=sample.problems.get(position),
        shards=len(listing.sizes),
        strays=listing.stray_count,
        strays_read=sum(piece.block is None and not piece.offset for piece in pieces),
        bytes_read=sum(len(piece.data) for piece in pieces),
        anonymous=access.anonymous,
    )
