"""Filled vaults, and ways to look at their audits."""

from pathlib import Path

from tests.samples import encoded, photo


def fill(vault, count=8, first=0):
    """One pack of about 25 KB for each image. They are stored exact, which spares the codec's time."""
    files = (
        (f"patient-{seed}.png", encoded(photo(seed)), "melanoma") for seed in range(first, first + count)
    )
    vault.dataset("clinic").put_many(files, exact=True)
    return vault


def alarms(report):
    return {finding.test for finding in report.content.findings if finding.leak}


def finding(report, test):
    return next(finding for finding in report.content.findings if finding.test == test)


def folder(vault, position):
    return Path(vault._engine.stores[position].location)


def shards(vault, position):
    return sorted(path for path in folder(vault, position).iterdir() if path.name != "corevault-marker")
