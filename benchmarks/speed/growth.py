"""Ten times the images: time through each interface, and peak memory of the command line and the service."""

from pathlib import Path

from benchmarks.speed.interfaces import CLI, HTTP, REMOTE
from benchmarks.speed.measuring import Goal, medians, names_in, new_copy, seconds
from corevault.cli.terminal import show_table

MEMORY = "peak MB"


def growth(deployment, title, few, many, rounds):
    rows, goals = [], []
    for label in deployment.interfaces:
        turns = 1 if label == HTTP else rounds  # its reads last long enough to be steady
        runs = [[_figures(deployment, label, folder) for folder in (few, many)] for _ in range(turns)]
        before, after = (medians(run.values() for run in side) for side in zip(*runs, strict=True))
        for what, small, large in zip(runs[0][0], before, after, strict=True):
            if "service" in what:  # later, it still holds what the larger run took
                small = runs[0][0][what]
            rows.append((f"{label}: {what}", f"{small:.2f}", f"{large:.2f}", f"{large / small:.2f}"))
            goals.append((what.endswith(MEMORY), large / small))
    show_table(("", *(f"{len(names_in(folder)):,} images" for folder in (few, many)), "ratio"), rows)
    time, memory = (max(ratio for of_memory, ratio in goals if of_memory == which) for which in (False, True))
    return [
        Goal(f"{title}, ten times the images: worst time", time, at_most=11),
        Goal(f"{title}, ten times the images: worst peak memory", memory, at_most=1.2),
    ]


def _figures(deployment, label, folder):
    interface, copy, names, figures = deployment.interfaces[label], new_copy(), names_in(folder), {}
    service = Path("/proc", str(deployment.service.process.pid))
    for verb, given, gives in (("put", folder, None), ("read", names, len(names))):
        (service / "clear_refs").write_text("5")  # which resets its peak
        figures[f"{verb}, s"] = seconds(getattr(interface, verb), copy, given, gives=gives)
        if label == CLI:
            figures[f"{verb}, {MEMORY}"] = interface.peak_bytes / 1e6
        elif label == REMOTE:
            kibibytes = (service / "status").read_text().partition("VmHWM:")[2].split()[0]
            figures[f"{verb}, the service's {MEMORY}"] = 1024 * int(kibibytes) / 1e6
    return figures
