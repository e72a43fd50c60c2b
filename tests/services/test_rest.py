import io
import json
import shutil
import socket
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pytest

import corevault
from corevault_engine import wire
from corevault_engine.vault import committing, reading
from tests.samples import decoded, encoded, photo, psnr

IMAGES, PNG = "/v1/datasets/pets/images", encoded(photo())


@pytest.fixture
def served(serve):
    return serve()


def frame(name, content, **fields):
    return json.dumps({"name": name, "size": len(content), **fields}).encode() + b"\n" + content


def begin(served, line, length):
    """A request whose body is still to come."""
    connection = socket.create_connection(("127.0.0.1", httpx.URL(served.url).port), timeout=30)
    head = (
        f"{line} HTTP/1.1",
        "Host: x",
        f"Authorization: Bearer {served.token}",
        f"Content-Length: {length}",
    )
    connection.sendall("\r\n".join((*head, "", "")).encode())
    return connection


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def wait_for_metric(served, line):
    wait_until(lambda: line in served.request("GET", "/metrics").text)


def test_a_download_by_accept(served):
    put = served.request(
        "PUT", f"{IMAGES}/a.png", params={"label": "cat", "metadata": '{"age": 3}'}, content=PNG
    )
    assert (put.status_code, put.json()["info"]["metadata"]) == (201, {"age": 3})
    assert served.request("PUT", f"{IMAGES}/a.png", content=PNG).status_code == 200

    def get(accept, name="a.png"):
        return served.request("GET", f"{IMAGES}/{name}", headers={"Accept": accept})

    pixels = decoded(get("*/*").content)
    assert psnr(photo(), pixels) >= 40
    assert np.array_equal(np.load(io.BytesIO(get(f"image/png;q=0.5, {wire.NPY}").content)), pixels)
    assert np.array_equal(corevault.codec.decode(get(wire.CORES).content), pixels)
    assert get("application/json").json()["label"] == "cat"
    assert get("image/gif").status_code == get(wire.CORES, "a.png?orientation=stored").status_code == 406

    jpeg = encoded(photo(), "JPEG")
    served.request("PUT", f"{IMAGES}/b.jpg?exact=true", content=jpeg)
    assert (get("*/*", "b.jpg").content, get("*/*", "b.jpg").headers["content-type"]) == (jpeg, "image/jpeg")
    assert get("image/png", "b.jpg").content.startswith(b"\x89PNG")
    assert get(wire.CORES, "b.jpg").status_code == 406


def test_a_page_that_was_uploaded_is_never_served_as_one(served):
    served.request("PUT", f"{IMAGES}/a.html", content=b"<script>alert(1)</script>")
    headers = served.request("GET", f"{IMAGES}/a.html").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == (
        "application/octet-stream",
        "nosniff",
    )


def test_etags(served):
    served.request("PUT", f"{IMAGES}/a.png", content=PNG)
    tag = served.request("HEAD", f"{IMAGES}/a.png").headers["etag"]
    assert served.request("GET", f"{IMAGES}/a.png", headers={"If-None-Match": tag}).status_code == 304
    assert served.request(
        "GET", f"{IMAGES}/a.png", headers={"If-None-Match": tag, "Accept": wire.NPY}
    ).is_success
    assert served.request("DELETE", f"{IMAGES}/a.png", headers={"If-Match": '"other"'}).status_code == 422
    served.request("PUT", f"{IMAGES}/a.png?overwrite=true", content=encoded(photo(1)))
    assert served.request("GET", f"{IMAGES}/a.png", headers={"If-None-Match": tag}).status_code == 200


def test_a_batch_and_its_pages(served):
    body = b"".join(frame(f"{number}.png", PNG, label=number) for number in range(5))
    result = served.request(
        "POST", IMAGES, content=body + frame("cut.png", PNG[:99]) + frame("/a", PNG)
    ).json()
    assert (len(result["written"]), {found["name"] for found in result["refused"]}) == (5, {"cut.png", "/a"})
    pages, after = [], ""
    while after is not None:
        page = served.request("GET", IMAGES, params={"limit": 2, "after": after}).json()
        pages.append([info["label"] for info in page["images"]])
        after = page["next"]
    assert pages == [[0, 1], [2, 3], [4]]


@pytest.mark.parametrize(
    ("method", "path", "request_", "status"),
    [
        ("PUT", f"{IMAGES}/a.png?exat=true", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a.png?psnr=nan", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a.png?metadata=[1]", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a.png?label=%FF", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a%FF.png", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a.png%0A", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/%2E%2E/a.png", {"content": PNG}, 422),
        ("PUT", f"{IMAGES}/a", {"files": {"file": PNG}}, 422),
        (
            "PUT",
            f"{IMAGES}/a",
            {"content": wire.to_npy(photo())[:-1], "headers": {"Content-Type": wire.NPY}},
            422,
        ),
        ("POST", IMAGES, {"content": PNG}, 422),
        ("POST", IMAGES, {"content": frame("a.png", PNG)[:-1]}, 422),
        ("POST", IMAGES, {"content": b'{"name": "a", "size": 2000000000}\n'}, 413),
        ("PATCH", f"{IMAGES}/a.png", {"content": bytes(9 << 20)}, 413),
        (
            "PATCH",
            f"{IMAGES}/a.png",
            {"content": b'{"label": "\\ud800"}', "headers": {"Content-Type": "application/json"}},
            422,
        ),
        ("DELETE", "/v1/datasets/pets?all=false", {}, 422),
        ("GET", "/v1/nothing", {}, 404),
        ("POST", f"{IMAGES}/a.png", {}, 405),
    ],
)
def test_bad_requests_get_a_problem_and_store_nothing(served, method, path, request_, status):
    answer = served.request(method, path, **request_)
    assert (answer.status_code, answer.headers["content-type"]) == (status, wire.PROBLEM)
    assert answer.json().keys() == {"type", "title", "status", "detail"}
    assert served.embedded.datasets() == []


def test_an_oversized_body_is_refused_before_it_is_sent(served):
    with begin(served, f"PUT {IMAGES}/a.png", 2 << 30) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_a_decompression_bomb_is_refused(served):
    header = b"IHDR" + struct.pack(">II", 60_000, 60_000) + PNG[24:29]
    bomb = PNG[:12] + header + struct.pack(">I", zlib.crc32(header)) + PNG[33:]
    assert served.request("PUT", f"{IMAGES}/a.png", content=bomb).status_code == 413


@pytest.mark.parametrize(
    ("line", "body"), [(f"PUT {IMAGES}/a", b"half"), (f"POST {IMAGES}", frame("a", PNG)[:500])]
)
def test_a_client_that_hangs_up_leaves_nothing(served, line, body):
    with begin(served, line, 100_000) as connection:
        connection.sendall(body)
    wait_for_metric(served, 'status="499"')
    status = served.embedded.status()
    assert (status.datasets, status.stored_bytes) == ([], 0)


def test_an_overloaded_service_says_when_to_come_back_and_the_sdk_does(serve):
    served = serve(max_requests=1)
    with begin(served, f"PUT {IMAGES}/a", 4) as connection, served.connect() as vault:
        wait_for_metric(served, "corevault_active_requests 2.0")
        busy = served.request("GET", "/v1/datasets")
        assert (busy.status_code, busy.headers["retry-after"]) == (429, "1")
        assert httpx.get(f"{served.url}/healthz").status_code == 200
        threading.Timer(0.2, connection.sendall, [b"text"]).start()
        assert vault.datasets()[0].attachments == 1


def test_uploads_past_the_memory_allowance_are_turned_away(serve):
    served = serve(max_upload_bytes=len(PNG))
    assert served.request("PUT", f"{IMAGES}/a", content=PNG + b"x").status_code == 429
    assert served.request("PUT", f"{IMAGES}/a", content=PNG).status_code == 201


def test_uploads_that_arrive_together_share_a_pack(served, monkeypatch):
    write, writer = committing.write_and_commit, []

    def slow_at_first(*arguments):
        if not writer:
            writer.append(None)
            wait_for_metric(served, "corevault_active_requests 9.0")
            time.sleep(1)
        return write(*arguments)

    monkeypatch.setattr(committing, "write_and_commit", slow_at_first)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: served.request("PUT", f"{IMAGES}/{n}.txt", content=b"text"), range(8))
        assert {answer.status_code for answer in answers} == {201}
    assert served.embedded.status().packs <= 3


def test_a_repeat_under_an_idempotency_key_changes_nothing(served):
    pets, path, key = served.embedded.dataset("pets"), f"{IMAGES}/a", {"Idempotency-Key": "first"}
    camera = served.new_token("write")
    for _ in range(2):
        assert served.request("PUT", path, token=camera, content=b"one", headers=key).status_code == 201
    assert served.request("PUT", path, token=camera, content=b"two", headers=key).status_code == 409
    assert served.request("DELETE", path, headers=key).status_code == 200
    pets.put("a", b"someone else's")
    assert served.request("DELETE", path, headers=key).status_code == 200
    assert pets.download("a") == b"someone else's"


def test_readiness_follows_the_quorum_and_errors_keep_the_stores_places(serve, tmp_path):
    writer = serve()
    writer.request("PUT", f"{IMAGES}/a.png", content=PNG)
    stores = [Path(store.location) for store in writer.embedded.status().stores]
    shutil.rmtree(stores[0])
    shutil.rmtree(stores[1])
    reader = serve(writer.embedded, services=["reconstruction"])
    assert [httpx.get(f"{served.url}/readyz").status_code for served in (reader, writer)] == [200, 503]
    assert reader.request("PUT", f"{IMAGES}/b.png", content=PNG).status_code == 421

    shutil.rmtree(stores[2])
    failed = writer.request("GET", f"{IMAGES}/a.png")
    assert (failed.status_code, "retry-after" in failed.headers, "store 3 " in failed.text) == (
        503,
        True,
        True,
    )
    for answer in (
        failed,
        *(
            writer.request(*call)
            for call in (("GET", "/v1/status"), ("POST", "/v1/verify"), ("POST", "/v1/audits"))
        ),
    ):
        assert str(tmp_path) not in answer.text
    with writer.connect() as vault, pytest.raises(corevault.Unavailable, match="Only 2 of 5"):
        vault.dataset("pets").get("a.png")


@pytest.mark.parametrize(
    ("method", "path", "request_"),
    [
        ("DELETE", "/v1/datasets/pets?all=true&prefix=dogs/", {}),
        ("DELETE", f"{IMAGES}/a?.txt", {}),
        ("PATCH", f"{IMAGES}/a?dry_run=true", {"json": {"label": "dog"}}),
        ("POST", "/v1/datasets/pets/deletions?dry_run=true", {"json": {"names": ["a"]}}),
        ("PUT", f"{IMAGES}/a?overwrite=true", {"content": b"x", "headers": {"Content-Range": "bytes 3-3/4"}}),
        ("PUT", f"{IMAGES}/a?overwrite=true", {"content": b"x", "headers": {"Content-Encoding": "gzip"}}),
        ("PUT", f"{IMAGES}/a?overwrite=true", {"content": b"x", "headers": {"If-None-Match": "*"}}),
        (
            "PUT",
            f"{IMAGES}/a?overwrite=true&label=dog",
            {"content": frame("a", b"x"), "headers": {"Content-Type": wire.UPLOADS}},
        ),
    ],
)
def test_a_write_is_refused_if_part_of_it_would_be_ignored(served, method, path, request_):
    before = served.embedded.dataset("pets").put("a", b"text").info
    assert served.request(method, path, **request_).status_code == 422
    assert served.embedded.dataset("pets").info("a") == before


def test_the_access_log_has_all_that_a_broken_batch_stored(serve, tmp_path):
    served = serve(access_log=tmp_path / "access.log")
    pets = served.embedded.dataset("pets")

    def body():
        yield frame("first", bytes(8 << 20))
        yield frame("second", bytes(32 << 20)) + frame("cut", bytes(4 << 20))[:-1]
        wait_until(lambda: "first" in pets)

    assert served.request("POST", IMAGES, content=body()).status_code == 422
    logged = [json.loads(line)["name"] for line in (tmp_path / "access.log").read_text().splitlines()]
    assert logged == [info.name for info in pets.infos(attachments=True)] != []


def test_a_service_that_runs_alone_describes_every_route_and_names_those_it_lacks(serve):
    whole = serve()
    whole.embedded.dataset("pets").put("a", b"text")
    alone = serve(whole.embedded, services=["audit"])
    assert alone.request("GET", "/openapi.json").json() == whole.request("GET", "/openapi.json").json()
    with alone.connect() as vault, pytest.raises(corevault.Unavailable, match="reconstruction service"):
        assert "a" in vault.dataset("pets")


def test_large_downloads_take_turns_until_they_are_read(serve, monkeypatch):
    monkeypatch.setattr("corevault_services.reconstruction.routes.WAIT_SECONDS", 0.1)
    served, flat = serve(max_download_bytes=40 << 20), np.zeros((6000, 6000), np.uint8)
    served.embedded.dataset("pets").put("flat.png", flat)

    def get(accept):
        return served.request("GET", f"{IMAGES}/flat.png", headers={"Accept": accept})

    headers = {"Authorization": f"Bearer {served.token}", "Accept": wire.NPY}
    with ExitStack() as stalled:
        for _ in range(2):
            unread = httpx.stream("GET", f"{served.url}{IMAGES}/flat.png", headers=headers, timeout=60)
            assert stalled.enter_context(unread).status_code == 200
        assert (get(wire.NPY).status_code, get("*/*").status_code) == (429, 200)
    wait_for_metric(served, "corevault_active_requests 1.0")
    assert np.array_equal(np.load(io.BytesIO(get(wire.NPY).content)), flat)


def test_large_batches_take_turns(serve, monkeypatch):
    monkeypatch.setattr("corevault_services.ingest.bodies.WAIT_SECONDS", 0.1)
    served, large = serve(max_large_batches=1), frame("large", bytes(40 << 20))
    with begin(served, f"POST {IMAGES}", len(large)) as connection:
        connection.sendall(large[:-1])  # more than sockets buffer, so the service has read most of it
        assert served.request("POST", IMAGES, content=large).status_code == 429
        assert served.request("POST", IMAGES, content=frame("small", b"x")).status_code == 200
    wait_for_metric(served, "corevault_active_requests 1.0")
    assert served.request("POST", IMAGES, content=large).status_code == 200


def test_large_records_are_fetched_a_few_at_a_time(served, monkeypatch):
    served.embedded.dataset("pets").put_many((name, bytes(9 << 20)) for name in "abc")
    fetch, groups = reading.fetch, []
    monkeypatch.setattr(reading, "fetch", lambda *asked: groups.append(asked[-1]) or fetch(*asked))
    wanted = {"names": list("abc"), "attachments": True}
    assert len(served.request("POST", "/v1/datasets/pets/records", json=wanted).content) > 27 << 20
    assert groups == [["a", "b"], ["c"]]


def test_nothing_is_read_past_a_broken_access_log_whose_place_stays_private(serve, tmp_path):
    served = serve(access_log=tmp_path / "access.log")
    served.embedded.dataset("pets").put("a", b"text")
    (tmp_path / "access.log").unlink()
    (tmp_path / "access.log").mkdir()
    answer = served.request("GET", f"{IMAGES}/a")
    assert (answer.status_code, str(tmp_path) in answer.text) == (503, False)
