import io
import json
import shutil
import socket
import struct
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pytest

import corevault
from corevault_engine import wire
from corevault_engine.vault import committing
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


def wait_for_metric(served, line):
    deadline = time.monotonic() + 60
    while line not in httpx.get(f"{served.url}/metrics").text:
        assert time.monotonic() < deadline
        time.sleep(0.02)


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
    assert get("image/gif").status_code == 406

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
    assert reader.request("PUT", f"{IMAGES}/b.png", content=PNG).status_code == 405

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
