"""Clocks, peak memory, and the goals that the figures are held to."""

import secrets
import statistics
import subprocess
import time
from typing import NamedTuple

from tests.servers import program


class Goal(NamedTuple):
    what: str
    found: float
    at_least: float = 0.0
    at_most: float = float("inf")

    @property
    def met(self):
        return self.at_least <= self.found <= self.at_most

    def row(self):
        limit = f"at least {self.at_least:g}" if self.at_least else f"at most {self.at_most:g}"
        return self.what, f"{self.found:.2f}", limit, "met" if self.met else "MISSED"


def seconds(call, *arguments, gives=None, **options):
    """`gives` is what the call must return, such as its count of images."""
    began = time.perf_counter()
    result = call(*arguments, **options)
    took = time.perf_counter() - began
    assert gives is None or result == gives, f"{call} gave {result}, not {gives}"
    return took


def run_measured(*command, env=None):
    """Its output, and its peak memory in bytes."""
    # GNU time is small, while a child of this process would inherit its peak.
    timed = [program("time"), "-f", "%M", *command]
    ran = subprocess.run(timed, capture_output=True, text=True, check=True, env=env)
    return ran.stdout, 1024 * int(ran.stderr.splitlines()[-1])


def medians(rows):
    return [statistics.median(column) for column in zip(*rows, strict=True)]


def new_copy():
    return f"copy-{secrets.token_hex(6)}"


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
