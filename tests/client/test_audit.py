import json
import subprocess
import sys
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from corevault_engine.audit import page, randomness
from corevault_engine.audit.report import Finding
from tests.chance import redrawn_after_a_faint_alarm
from tests.engine.audit.vaults import fill, folder
from tests.samples import encoded, photo

pytestmark = redrawn_after_a_faint_alarm


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [
            value for name, value in attributes if name in ("src", "href") or name.startswith("on")
        ]

    def handle_data(self, data):
        self.text += data


def where(vault):
    return "--vault", vault._engine.config.folder


def test_a_sound_vault_gives_a_table_and_a_self_contained_page(cli, make_vault, tmp_path):
    ran = cli("audit", *where(fill(make_vault())), "--cores", "--report", tmp_path / "audit.html")
    assert ran.code == 0
    assert ran.out.endswith("Verdict: no leak detected\n")
    assert "parity linkage" in ran.out
    assert "Too few images with cores" in ran.out
    assert "secure" not in ran.out.lower()
    found = Page((tmp_path / "audit.html").read_text())
    assert "No leak detected" in found.text
    assert (found.tags.count("img"), found.tags.count("svg")) == (4, 7)
    assert all(link.startswith("data:image/png;base64,") for link in found.links)


def test_a_leak_exits_4_with_json_alone_on_stdout(cli, make_vault, tmp_path):
    vault = fill(make_vault())
    (folder(vault, 0) / "cat.png").write_bytes(encoded(photo()))
    ran = cli("audit", *where(vault), "--json", "--report", tmp_path / "audit.html")
    assert (ran.code, json.loads(ran.out)["verdict"]) == (4, "leak detected")
    assert "Withheld" in (tmp_path / "audit.html").read_text()


def test_a_broken_audit_exits_1(cli, make_vault, monkeypatch):
    monkeypatch.setattr(randomness, "parity", lambda _: Finding(randomness.PARITY, "", 1.0))
    ran = cli("audit", *where(make_vault()))
    assert ran.code == 1
    assert "careless sealing NOT CAUGHT" in ran.out


def test_only_an_earlier_report_is_replaced(cli, make_vault, tmp_path):
    vault, file = make_vault(), tmp_path / "audit.html"
    file.write_text(page.OPENING + "stale")
    ran = cli("audit", *where(vault), "--report", file)
    assert (ran.code, "Verdict: inconclusive" in ran.out) == (0, True)
    assert "Inconclusive" in file.read_text()
    file.write_text("my notes")
    for target in (file, tmp_path, tmp_path / "absent" / "audit.html"):
        ran = cli("audit", *where(vault), "--report", target)
        assert (ran.code, ran.out) == (1, "")
    assert file.read_text() == "my notes"


def test_every_text_from_a_store_or_a_service_stays_text(make_vault):
    evil = '"><script>alert(1)</script><img src=x onerror=alert(1)>'
    report = fill(make_vault()).audit()
    findings = [replace(finding, test=evil, evidence=evil, leak=True) for finding in report.content.findings]
    found = Page(
        page.render(
            replace(
                report,
                reasons=[evil],
                privacy=evil,
                vault_picture=evil,
                content=replace(report.content, findings=findings),
                controls=[replace(control, name=evil, findings=findings) for control in report.controls],
                stores=[replace(store, location=evil, site=evil, problem=evil) for store in report.stores],
            )
        )
    )
    assert found.tags == Page(page.render(report)).tags
    assert all(link.startswith("data:") for link in found.links)
    assert evil in found.text


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [("corevault.cli.audit", "numpy"), ("corevault_engine.audit.page", "scipy matplotlib pyeclib tensorly")],
)
def test_a_client_draws_the_report_without_the_heavy_libraries(module, unwanted):
    code = f"import sys, {module}; print(sys.modules.keys() & {unwanted.split()})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
