import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from corevault_engine.audit import run
from corevault_engine.catalog import audits
from corevault_services.audit import routes
from tests.chance import redrawn_after_a_faint_alarm
from tests.engine.audit.vaults import fill, folder, shards
from tests.samples import encoded, photo

pytestmark = redrawn_after_a_faint_alarm


@pytest.fixture(params=["sqlite", "postgresql"])
def any_catalog(request, make_vault):
    url = request.getfixturevalue("postgres").new_database() if request.param == "postgresql" else None
    return make_vault(catalog=url)


def test_reports_are_made_listed_fetched_and_pruned(serve, any_catalog, monkeypatch):
    monkeypatch.setattr(audits, "REPORTS_KEPT", 2)
    served = serve(any_catalog)
    token = served.new_token("audit")
    made = [served.request("POST", "/v1/audits", token=token) for _ in range(2)]
    fill(served.embedded)
    made.append(served.request("POST", "/v1/audits", token=token, params={"cores": True}))
    assert [response.status_code for response in made] == [201] * 3
    assert served.request("GET", made[2].headers["Location"], token=token).json() == made[2].json()
    listed = served.request("GET", "/v1/audits", token=token).json()
    assert [(row["id"], row["verdict"]) for row in listed] == [(3, "no leak detected"), (2, "inconclusive")]
    assert served.request("GET", made[0].headers["Location"], token=token).status_code == 404
    assert served.request("GET", f"/v1/audits/{10**30}", token=token).status_code == 422


def test_it_takes_an_audit_token_for_the_whole_vault(serve):
    served = serve()
    tokens = {
        "nonsense": 401,
        served.new_token("read"): 403,
        served.new_token("audit", datasets=["pets"]): 403,
    }
    for method, path in (("POST", "/v1/audits"), ("GET", "/v1/audits"), ("GET", "/v1/audits/1")):
        assert {token: served.request(method, path, token=token).status_code for token in tokens} == tokens


def test_a_report_tells_no_name_and_no_place(serve, tmp_path):
    served = serve()
    vault = fill(served.embedded)
    (folder(vault, 0) / "patient-9.png").write_bytes(encoded(photo()))
    site, shard = vault.status().stores[0].site, shards(vault, 1)[0].name
    shutil.rmtree(folder(vault, 4))
    with served.connect(served.new_token("audit")) as remote:
        report = remote.audit(cores=True)
    assert (report.verdict, report.vault_picture) == ("leak detected", None)
    assert (report.stores[0].location, report.stores[0].site) == ("store 1", "disk 1")
    kept = served.request("GET", "/v1/audits/1").text
    assert not [
        word for word in ("patient", "melanoma", "clinic", shard, site, str(tmp_path)) if word in kept
    ]


def test_one_audit_runs_at_a_time(serve, monkeypatch):
    served, began, go_on, audit = serve(), threading.Event(), threading.Event(), run.audit

    def held(*arguments, **options):
        began.set()
        go_on.wait(60)
        return audit(*arguments, **options)

    monkeypatch.setattr(run, "audit", held)
    monkeypatch.setattr(routes, "WAIT_SECONDS", 0.01)
    with ThreadPoolExecutor() as pool:
        first = pool.submit(served.request, "POST", "/v1/audits")
        assert began.wait(60)
        second = served.request("POST", "/v1/audits")
        go_on.set()
    assert (first.result().status_code, second.status_code) == (201, 429)
    assert served.request("POST", "/v1/audits").status_code == 201
