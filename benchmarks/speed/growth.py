"""Ten times the images: the time through each interface, and the peak memory of every process."""

import os
import statistics
import sys
from pathlib import Path

from benchmarks.speed.interfaces import CLI, EMBEDDED, HTTP, REMOTE
from benchmarks.speed.measuring import Goal, names_in, new_copy, run_measured, seconds
from corevault.cli.terminal import show_table

MEMORY = "peak MB"
SDK_PROGRAM = "import corevault, sys; data = corevault.connect(sys.argv[1]).dataset(sys.argv[2]); "
SDK_STEPS = {"put": "data.put_folder(sys.argv[3])", "read": "assert sum(1 for _ in data.scan()) == len(data)"}


def growth(deploy, title, warming, few, many, rounds):
    rows, goals = [], []
    for label in (EMBEDDED, REMOTE, CLI, HTTP):
        with deploy() as deployment:  # a used service would start from what the last large run left it
            _figures(deployment, label, warming)
            found = _compare(deployment, label, few, many, 1 if label == HTTP else rounds)
        for what, (small, large) in found.items():
            rows.append((f"{label}: {what}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}"))
            goals.append((what.endswith(MEMORY), large / small))
    show_table(("", *(f"{len(names_in(folder)):,} images" for folder in (few, many)), "ratio"), rows)
    time, memory = (max(ratio for of_memory, ratio in goals if of_memory == which) for which in (False, True))
    return [
        Goal(f"{title}, ten times the images: worst time", time, at_most=11),
        Goal(f"{title}, ten times the images: worst peak memory", memory, at_most=1.2),
    ]


def _compare(deployment, label, few, many, rounds):
    """A small run comes before and after each large one, as the machine's speed drifts."""
    runs = [_figures(deployment, label, folder) for folder in [few, *[many, few] * rounds]]
    found = {}
    for what in runs[0]:
        small, large = ([run[what] for run in side] for side in (runs[::2], runs[1::2]))
        # Only the service's first run is free of what a large one left behind.
        found[what] = small[0] if "service" in what else statistics.median(small), statistics.median(large)
    if label in (EMBEDDED, REMOTE):
        runs = [_sdk_peaks(deployment, label, folder) for folder in [few, many] * rounds]
        for what in runs[0]:
            found[what] = [statistics.median(run[what] for run in side) for side in (runs[::2], runs[1::2])]
    return found


def _figures(deployment, label, folder):
    interface, copy, names, figures = deployment.interfaces[label], new_copy(), names_in(folder), {}
    service = Path("/proc", str(deployment.service.process.pid))
    for verb, given, gives in (("put", folder, None), ("read", names, len(names))):
        (service / "clear_refs").write_text("5")  # which resets its peak
        figures[f"{verb}, s"] = seconds(getattr(interface, verb), copy, given, gives=gives)
        if label == CLI:
            figures[f"{verb}, {MEMORY}"] = interface.peak_bytes / 1e6
        elif label != EMBEDDED:
            kibibytes = (service / "status").read_text().partition("VmHWM:")[2].split()[0]
            figures[f"{verb}, the service's {MEMORY}"] = 1024 * int(kibibytes) / 1e6
    return figures


def _sdk_peaks(deployment, label, folder):
    """Of a program that does nothing else."""
    vault = deployment.service.url if label == REMOTE else deployment.interfaces[CLI].vault_folder
    arguments, settings = (vault, new_copy(), folder), os.environ | {"COREVAULT_TOKEN": deployment.token}
    peaks = {}
    for verb, step in SDK_STEPS.items():
        _, peak = run_measured(sys.executable, "-c", SDK_PROGRAM + step, *arguments, env=settings)
        peaks[f"{verb}, {MEMORY}"] = peak / 1e6
    return peaks
