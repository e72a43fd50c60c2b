"""A report's figures as sentences and rows, the same in the terminal and on the page."""

from collections.abc import Iterable

from corevault_engine.audit.report import AuditReport, Control, Finding, OwnCores

FINDING_HEADER = ("test", "result", "p", "evidence")
NO_OWN_CORES = "Too few images with cores could be read."


def finding_row(finding: Finding) -> tuple[str, str, str, str]:
    p = finding.corrected_p
    shown = "-" if p is None else "<1e-9" if p < 1e-9 else f"{p:.1g}"
    return finding.test, finding.outcome, shown, finding.evidence


def sample_line(report: AuditReport) -> str:
    stores = report.stores
    return (
        f"Read {sum(store.bytes_read for store in stores):,} bytes from "
        f"{sum(store.bytes_read > 0 for store in stores)} of {len(stores)} stores, which hold "
        f"{_counted(sum(store.shards for store in stores), 'shard')} and "
        f"{_counted(sum(store.strays for store in stores), 'stray object')}."
    )


def control_outcome(control: Control) -> str:
    if control.must_be_caught_by:
        return "caught" if control.as_expected else "NOT CAUGHT"
    return "passed" if control.as_expected else "RAISED AN ALARM"


def exposure_lines(report: AuditReport) -> list[str]:
    exposure, lines = report.exposure, []
    if exposure.linked_by_chance is not None:
        lines.append(
            f"Stores that compare notes find a shard's neighbour {exposure.linked_by_size:.0%} of the time "
            f"by size and {exposure.linked_by_time:.0%} by time (chance {exposure.linked_by_chance:.0%})."
        )
    lines += [
        f"Stores {_listed(group)} share {report.stores[group[0] - 1].site}."
        for group in exposure.shared_sites
    ]
    lines += [f"Stores {_listed(group)} share credentials." for group in exposure.shared_credentials]
    if public := [number for number, store in enumerate(report.stores, 1) if store.anonymous]:
        lines.append(f"Anyone can read store{'s' * (len(public) > 1)} {_listed(public)} without credentials.")
    lines.append(
        f"The stores are in the hands of {'at most ' * (exposure.parties > 1)}{_parties(exposure.parties)}. "
        f"Reading the data takes {_parties(exposure.parties_to_read)}{' and the key' * exposure.key_needed}; "
        f"losing it takes {exposure.parties_to_lose}."
    )
    return lines


def own_cores_lines(own: OwnCores) -> list[str]:
    found = own.reassembly
    lines = [
        f"With the cores of {found.images} of this vault's images in one heap, shapes put "
        f"{found.by_shape:.0%} back together and trial contraction {found.by_contraction:.0%}."
    ]
    if own.nmi:
        link = own.nmi.linkage
        lines.append(
            f"NMI picks a true neighbour {link.picked:.0%} of the time (chance {1 / link.candidates:.0%})."
        )
    return lines


def _parties(count: int) -> str:
    return "1 party" if count == 1 else f"{count or 'no'} parties"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _listed(numbers: Iterable[int]) -> str:
    return ", ".join(map(str, numbers))
