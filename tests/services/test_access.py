"""Every route, with every scope, with another dataset's token, and with none."""

import json
import time

import httpx
import pytest

import corevault
from corevault_engine.access import SCOPES
from tests.engine.vault import rig
from tests.samples import encoded, photo

IMAGE, DATASET = "/v1/datasets/{dataset}/images/{name}", "/v1/datasets/{dataset}"
PNG = encoded(photo())

# The scopes that open each route, besides admin; whether a token for some datasets may; and a request.
ROUTES = {
    ("GET", IMAGE): ({"read"}, True, {}),
    ("HEAD", IMAGE): ({"read"}, True, {}),
    ("PUT", IMAGE): ({"write"}, True, {"content": PNG}),
    ("PATCH", IMAGE): ({"delete"}, True, {"json": {"label": "dog"}}),
    ("DELETE", IMAGE): ({"delete"}, True, {}),
    ("GET", f"{DATASET}/images"): ({"read"}, True, {}),
    ("POST", f"{DATASET}/images"): ({"write"}, True, {"content": b'{"name": "b", "size": 1}\nx'}),
    ("GET", f"{DATASET}/networks/{{name}}"): ({"read"}, True, {}),
    ("GET", "/v1/token"): (set(SCOPES), True, {}),
    ("GET", f"{DATASET}/labels"): ({"read"}, True, {}),
    ("GET", f"{DATASET}/plan"): ({"read"}, True, {}),
    ("POST", f"{DATASET}/records"): ({"read"}, True, {"json": {"names": ["a.png"]}}),
    ("POST", f"{DATASET}/classify"): ({"infer", "read"}, True, {"json": {"model": "unlisted"}}),
    ("POST", f"{DATASET}/deletions"): ({"delete"}, True, {"json": {"names": ["a.png"]}}),
    ("DELETE", DATASET): ({"delete"}, True, {"params": {"all": True}}),
    ("GET", "/v1/datasets"): ({"read", "infer", "delete"}, True, {}),
    ("GET", "/v1/status"): ({"read", "audit"}, True, {}),
    ("GET", "/metrics"): ({"audit"}, False, {}),
    ("POST", "/v1/audits"): ({"audit"}, False, {}),
    ("GET", "/v1/audits"): ({"audit"}, False, {}),
    ("GET", "/v1/audits/{audit_id}"): ({"audit"}, False, {}),
    ("GET", "/v1/audits/{audit_id}/report"): ({"audit"}, False, {}),
    ("GET", "/v1/tokens"): (set(), False, {}),
    ("POST", "/v1/tokens"): (set(), False, {"json": {"scopes": ["read"]}}),
    ("DELETE", "/v1/tokens/{token_id}"): (set(), False, {}),
    ("POST", "/v1/verify"): (set(), False, {}),
    ("POST", "/v1/repair"): (set(), False, {}),
    ("POST", "/v1/compact"): (set(), False, {}),
}
PROBES = {("GET", "/healthz"), ("GET", "/readyz")}


@pytest.fixture
def served(serve):
    served = serve()
    served.embedded.dataset("pets").put("a.png", PNG, "cat", {"owner": "private"})
    return served


def test_the_table_has_every_route(served):
    paths = httpx.get(f"{served.url}/openapi.json").json()["paths"]
    assert {(method.upper(), path) for path in paths for method in paths[path]} == ROUTES.keys() | PROBES


@pytest.mark.parametrize(("method", "route"), ROUTES)
def test_each_route_with_each_token(served, method, route):
    opening, limited_may, request = ROUTES[method, route]
    path, pets = (
        route.format(dataset="pets", name="a.png", token_id="none", audit_id=1),
        served.embedded.dataset("pets"),
    )
    revoked = served.embedded.create_token(SCOPES)
    served.embedded.revoke_token(revoked.info.id)
    expired = served.embedded.create_token(SCOPES, expires_in=1e-6).token

    def status(token):
        before = pets.put("a.png", PNG, "cat", overwrite=True).info
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        code = client.request(method, path, headers=headers, **request).status_code
        if code in (401, 403):
            assert pets.info("a.png") == before
            return code
        assert code < 500
        return "allowed"

    with httpx.Client(base_url=served.url, timeout=120) as client:
        assert [status(token) for token in (None, "cv_guess", revoked.token, expired)] == [401] * 4
        for scope in SCOPES:
            expected = "allowed" if scope in opening | {"admin"} else 403
            assert status(served.new_token(scope)) == expected, scope
        assert status(served.new_token(*SCOPES, datasets=["pets"])) == ("allowed" if limited_may else 403)
        about_no_dataset = limited_may and "{dataset}" not in route
        assert status(served.new_token(*SCOPES, datasets=["other"])) == (
            "allowed" if about_no_dataset else 403
        )


def test_a_token_sees_only_its_own_datasets(served):
    with served.connect(served.new_token("read", datasets=["other"])) as vault:
        assert vault.datasets() == vault.status().datasets == []
    with served.connect(served.new_token("audit")) as vault:
        assert vault.status().datasets == []


def test_a_camera_learns_nothing_of_what_a_name_holds(served):
    token, path = served.new_token("write"), "/v1/datasets/pets/images/a.png"
    answers = [
        served.request("PUT", path, token=token, content=body) for body in (PNG, encoded(photo(1)), b"junk")
    ]
    assert {(answer.status_code, answer.text) for answer in answers} == {(409, answers[0].text)}
    assert served.request("PUT", f"{path}?overwrite=true", token=token, content=PNG).status_code == 403
    with served.connect(token) as vault:
        pets = vault.dataset("pets")
        assert pets.put("b.png", photo(1)).outcome == "stored"
        with pytest.warns(UserWarning, match="is taken"):
            assert pets.put_many([("a.png", PNG), ("c.png", PNG)]).cores == 1


def test_replacing_or_relabelling_without_read_shows_no_metadata(served):
    token, path = served.new_token("write", "delete"), "/v1/datasets/pets/images/a.png"
    for answer in (
        served.request("PUT", f"{path}?overwrite=true", token=token, content=PNG),
        served.request("PUT", f"{path}?overwrite=true&exact=true", token=token, content=PNG),
        served.request("PATCH", path, token=token, json={"label": "dog"}),
    ):
        assert answer.is_success
        assert not any(word in answer.text for word in ("private", "cat", "skipped"))


def test_a_revocation_holds_at_once_on_every_replica(serve, make_vault, postgres):
    first = serve(make_vault(catalog=postgres.new_database()))
    with corevault.connect(first.embedded._backend.location) as same:
        second, new = serve(same), first.embedded.create_token(["read"])
        assert second.request("GET", "/v1/datasets", token=new.token).status_code == 200
        assert first.request("DELETE", f"/v1/tokens/{new.info.id}").status_code == 200
        assert second.request("GET", "/v1/datasets", token=new.token).status_code == 401


def test_a_token_revoked_during_an_upload_stores_nothing(served):
    new = served.embedded.create_token(["write"])

    def body():
        yield PNG[:100]
        time.sleep(0.3)
        served.embedded.revoke_token(new.info.id)
        yield PNG[100:]

    assert (
        served.request("PUT", "/v1/datasets/pets/images/b.png", token=new.token, content=body()).status_code
        == 401
    )
    assert "b.png" not in served.embedded.dataset("pets")


def test_the_access_log_names_who_did_what_and_the_log_names_nothing(serve, tmp_path, caplog):
    from corevault_services.logs import JsonLines

    caplog.set_level("INFO", "corevault.service")
    served = serve(access_log=tmp_path / "access.log")
    with served.connect() as vault:
        pets = vault.dataset("pets")
        pets.put("private.png", PNG)
        list(pets.scan())
        served.request("GET", "/v1/datasets/pets/images/private.png")
        pets.relabel("private.png", "x")
        pets.delete("private.png")
        assert "private.png" not in pets
    lines = [json.loads(line) for line in (tmp_path / "access.log").read_text().splitlines()]
    assert [line["action"] for line in lines] == ["write", "read", "read", "relabel", "delete"]
    assert {(line["token"], line["name"]) for line in lines} == {
        (served.embedded.tokens()[0].id, "private.png")
    }
    assert (tmp_path / "access.log").stat().st_mode & 0o077 == 0

    logged = "\n".join(
        JsonLines().format(record) for record in caplog.records if record.name == "corevault.service"
    )
    assert '"route": "/v1/datasets/{dataset}/images/{name}", "status": 201' in logged
    for text in (logged, served.request("GET", "/metrics").text):
        assert not any(word in text for word in ("private", "pets", served.token))


def test_a_plan_does_not_count_the_writes_to_other_datasets(served):
    began = time.time()
    served.embedded.dataset("other").put("a.png", PNG)
    plan = served.request("GET", "/v1/datasets/other/plan").json()
    assert min(plan["selection"]["snapshot"], plan["parts"][0][0]) > (began - 60) * 1e6


def test_a_limited_token_sees_no_figure_that_other_datasets_move(served):
    limited = served.new_token(*SCOPES, datasets=["other"])
    size = served.embedded.dataset("other").put("a.txt", rig.blob(1, 1 << 20)).info.size
    paths = [path for method, path in [*ROUTES, *PROBES] if method == "GET" and "{" not in path]

    def seen():
        return {path: served.request("GET", path, token=limited).text for path in paths}

    def degrade(name):
        served.embedded.dataset("pets").put(name, PNG)
        rig.shards_of(served.embedded, rig.pack_rows(served.embedded)[-1])[0].unlink()
        assert not served.embedded.verify().sound

    degrade("b.png")  # how many stores can be lost is every user's business
    before = seen()
    degrade("c.png")
    assert served.request("DELETE", "/v1/datasets/pets/images/a.png").is_success
    degrade("d.png")
    assert seen() == before

    assert served.embedded.compact().retired
    with served.connect(limited) as vault:
        own = vault.status()
    assert (own.packs, own.packs_to_erase, own.stored_bytes) == (1, 0, size // 3 * 5)
    with served.connect(served.new_token("read")) as whole:
        assert whole.status().stored_bytes == served.embedded.status().stored_bytes > 0
