"""The progress and the reports of commands that work through a whole vault."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import corevault
from corevault.cli import terminal
from corevault.cli.terminal import counted

DAMAGE_LEFT = (
    "Some damage is left. Bring its store back, or use `corevault store replace OLD NEW`. "
    "For a new disk that is mounted in the same place, name that store twice."
)


@contextmanager
def working(
    vault: str, doing: str, *, all_packs: bool = True
) -> Iterator[tuple[corevault.Vault, Callable[[int], None]]]:
    with (
        corevault.connect(vault) as opened,
        terminal.progress(doing, lambda: opened.status().packs if all_packs else None) as advance,
    ):
        yield opened, advance


def advise(report: corevault.HealthReport, on_damage: str) -> None:
    if any(store.problem or store.missing or store.damaged for store in report.stores):
        terminal.say(on_damage)
    if report.lost_packs:
        terminal.say(
            "If no store can bring back what is lost, put those images again or delete them. "
            "`corevault compact` then replaces the damaged packs."
        )
    if report.unknown_packs:
        terminal.say("The catalog is out of date. Make a new one with `corevault recover`.")


def show_health(report: corevault.HealthReport, json: bool) -> None:
    if json:
        terminal.show_json(report)
        return
    terminal.show_table(
        ("store", "missing", "damaged", "rebuilt", "state"),
        (
            (
                s.location,
                s.missing,
                s.damaged,
                s.rebuilt,
                s.problem or ("faulty" if s.missing or s.damaged else "ok"),
            )
            for s in report.stores
        ),
    )
    terminal.show_names("At risk, on fewer than all stores", report.at_risk)
    terminal.show_names("Cannot be read now", report.lost)
    if report.unknown_packs:
        terminal.show(f"Not in the catalog: {counted(report.unknown_packs, 'pack')}.")
    terminal.show(f"Checked {counted(report.packs, 'pack')}{': all is sound' if report.sound else ''}.")


def show_compaction(report: corevault.CompactReport, json: bool) -> None:
    if json:
        terminal.show_json(report)
        return
    terminal.show(
        f"Wrote {counted(report.written, 'pack')}, retired {report.retired:,} and erased {report.erased:,}."
    )
    if report.waiting:
        terminal.show(
            f"Kept for running readers, deleted images included: {counted(report.waiting, 'retired pack')}. "
            "`compact` erases them after 24 hours, and `compact --now` at once."
        )
    for reason in report.left_behind:
        terminal.show(f"Deleted bytes may remain. {reason}")
