"""An audit report as one HTML file, with no script and nothing to fetch."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from importlib.resources import files

from corevault_engine.audit import charts, wording
from corevault_engine.audit.report import AuditReport, Nmi, StoreView

OPENING = '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><title>corevault audit</title>'
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_VAULT, _CONTROL = "This vault", "The control: bare cores"
_ALARMS = ("LEAK", "NOT CAUGHT", "RAISED AN ALARM")


def render(report: AuditReport) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    sections = (_verdict, _pictures, _content, _nmi, _bytes, _exposure, _controls, _own_cores)
    return "\n".join(
        [
            OPENING,
            f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<style>{style}</style></head><body>",
            *(part for section in sections for part in section(report)),
            "</body></html>\n",
        ]
    )


def _verdict(report: AuditReport) -> Iterable[str]:
    when = datetime.fromtimestamp(report.created, UTC)
    tone = {"leak detected": "bad", "no leak detected": "good"}.get(report.verdict, "")
    meaning = "The sample passed every test. That is evidence, and no proof: other tests may find more."
    yield "<h1>corevault privacy audit</h1>"
    yield _text(
        f"{when:%Y-%m-%d %H:%M} UTC, in {report.seconds:.1f} s. The vault is {report.privacy}, "
        f"and needs {report.needed} of its {len(report.stores)} stores.",
        "note",
    )
    yield f'<div class="verdict {tone}"><strong>{escape(report.verdict.capitalize())}</strong>'
    yield from map(_text, report.reasons or [meaning])
    yield "</div>"


def _pictures(report: AuditReport) -> Iterable[str]:
    found = report.bare_cores.reassembly
    share = f" ({found.by_contraction:.0%} of {found.images} were)" if found else ""
    withheld = (
        "Withheld: these bytes may hold images." if report.verdict == "leak detected" else "No verdict."
    )
    yield "<h2>What an operator gets</h2>"
    yield _pair(
        (
            charts.picture(report.vault_picture, "noise")
            if report.vault_picture
            else _text(withheld, "absent"),
            f"{_VAULT}: stored bytes, contracted as if they were cores",
        ),
        (
            charts.picture(report.control_picture, "synthetic images"),
            f"The control: synthetic images, put back together from a heap of bare cores{share}",
        ),
    )


def _content(report: AuditReport) -> Iterable[str]:
    yield "<h2>Content</h2>"
    yield _text(wording.sample_line(report))
    yield _table(wording.FINDING_HEADER, map(wording.finding_row, report.content.findings))
    yield _text(
        f"Each p is corrected for the number of tests. A test fails at {report.false_alarm_rate:g} or less.",
        "note",
    )


def _nmi(report: AuditReport) -> Iterable[str]:
    def both(draw: Callable[[Nmi], str]) -> str:
        return _pair(
            *(
                (draw(nmi) if nmi else _text("Too few neighbours.", "absent"), title)
                for nmi, title in ((report.content.nmi, _VAULT), (report.bare_cores.nmi, _CONTROL))
            )
        )

    yield "<h2>Normalized mutual information</h2>"
    yield _text(
        "Rows and columns are windows of bytes, and true neighbours meet on the diagonal. "
        "A dark diagonal would be a leak. Bare cores show none either, so NMI alone settles nothing."
    )
    yield both(charts.heat_map)
    yield "<h3>Neighbours, beside unrelated and random bytes</h3>"
    yield both(charts.distributions)
    yield "<h3>The neighbours' mean, against its null</h3>"
    yield both(lambda nmi: charts.against_null(nmi.linkage, "mean NMI"))


def _bytes(report: AuditReport) -> Iterable[str]:
    sides = ((report.content, _VAULT), (report.bare_cores, _CONTROL))
    yield "<h2>What NMI misses</h2><h3>How common each byte is</h3>"
    yield _pair(*((charts.byte_values(side.byte_shares), title) for side, title in sides))
    yield "<h3>Trial contraction, against its null</h3>"
    yield _pair(
        *(
            (
                charts.against_null(side.reassembly.contraction, "share of cores linked")
                if side.reassembly
                else _text("No cores could be read.", "absent"),
                title,
            )
            for side, title in sides
        )
    )


def _exposure(report: AuditReport) -> Iterable[str]:
    def row(number: int, store: StoreView) -> Sequence[object]:
        anonymous = {True: "yes", False: "no", None: "-"}[store.anonymous]
        counts = (f"{count:,}" for count in (store.shards, store.strays, store.bytes_read))
        return number, store.location, store.site or "-", *counts, anonymous, store.problem or "examined"

    yield "<h2>Exposure</h2>"
    yield from map(_text, wording.exposure_lines(report))
    header = ("store", "location", "site", "shards", "strays", "bytes read", "public", "state")
    yield _table(header, (row(*numbered) for numbered in enumerate(report.stores, 1)))


def _controls(report: AuditReport) -> Iterable[str]:
    yield "<h2>Controls</h2>"
    yield _text("Every audit also tests data whose answer is known, to show that each test can fail.")
    yield _table(
        ("control", "result", "tests that raised an alarm"),
        (
            (
                control.name,
                wording.control_outcome(control),
                ", ".join(finding.test for finding in control.findings if finding.leak) or "none",
            )
            for control in report.controls
        ),
    )


def _own_cores(report: AuditReport) -> Iterable[str]:
    if own := report.own_cores:
        yield "<h2>Without sealing</h2>"
        yield from map(_text, wording.own_cores_lines(own))
        yield _text("These figures are no part of the verdict.", "note")
        yield _pair(
            (charts.distributions(own.nmi) if own.nmi else _text("Too few neighbours.", "absent"), "NMI"),
            (charts.against_null(own.reassembly.contraction, "share of cores linked"), "Trial contraction"),
        )


def _text(text: str, style: str = "") -> str:
    return f'<p class="{style}">{escape(text)}</p>' if style else f"<p>{escape(text)}</p>"


def _pair(*figures: tuple[str, str]) -> str:
    """Each figure is its markup, and its caption as text."""
    parts = (
        f"<figure>{body}<figcaption>{escape(caption)}</figcaption></figure>" for body, caption in figures
    )
    return f'<div class="pair">{"".join(parts)}</div>'


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(text: str) -> str:
        style = "alarm" if text in _ALARMS else "long" if len(text) > 24 else ""
        return f'<td class="{style}">{escape(text)}</td>'

    head = "".join(f"<th>{escape(name)}</th>" for name in header)
    body = "".join(f"<tr>{''.join(cell(str(value)) for value in row)}</tr>" for row in rows)
    return f'<div class="table"><table><tr>{head}</tr>{body}</table></div>'
