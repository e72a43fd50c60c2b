"""nginx.conf, before replicas that only echo."""

import http.client
import json
from contextlib import closing
from pathlib import Path

import httpx
import pytest

from tests.deploy.cluster import Cluster
from tests.servers import answers, wait_until

SERVICES = ("ingest", "reconstruction", "audit")
IMAGES = "/v1/datasets/pets/images"


def start_replica(cluster, service):
    replica = cluster.start(service, ["python", str(Path(__file__).with_name("echo.py")), "0.0.0.0", "8000"])
    wait_until(lambda: answers(f"http://{replica.address}:{httpx.URL(cluster.url).port}"), replica.process)
    return replica


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        for service in SERVICES:
            start_replica(cluster, service)
        cluster.start("proxy")
        cluster.wait("proxy")
        yield cluster


def connect(cluster):
    return closing(http.client.HTTPConnection(cluster.url.removeprefix("http://"), timeout=30))


def ask(cluster, method, target, **options):
    """Unlike httpx, this sends the target as it is."""
    with connect(cluster) as connection:
        connection.request(method, target, **options)
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def replica_of(cluster, method="PUT", target=f"{IMAGES}/a.png"):
    return ask(cluster, method, target)[1]["Replica"]


@pytest.mark.parametrize(
    ("method", "target", "service"),
    [
        ("PUT", f"{IMAGES}/a.png", "ingest"),
        ("PATCH", f"{IMAGES}/a.png", "ingest"),
        ("DELETE", "/v1/datasets/pets?all=true", "ingest"),
        ("POST", f"{IMAGES}?exact=true", "ingest"),
        ("POST", "/v1/datasets/records/deletions", "ingest"),
        ("PUT", f"{IMAGES}/v1/audits", "ingest"),
        ("PUT", f"{IMAGES}/metrics", "ingest"),
        ("GET", IMAGES, "reconstruction"),
        ("HEAD", f"{IMAGES}/a.png", "reconstruction"),
        ("GET", f"{IMAGES}/a%20/v1/audits", "reconstruction"),
        ("POST", "/v1/datasets/images/records", "reconstruction"),
        ("POST", "/v1/datasets/pets/classify?a=/images", "reconstruction"),
        ("POST", "/v1/audits?cores=true", "audit"),
        ("GET", "/v1/audits/1", "audit"),
        ("POST", "/v1/repair?quick=true", "audit"),
    ],
)
def test_a_request_goes_to_its_service(cluster, method, target, service):
    assert replica_of(cluster, method, target) in [found.address for found in cluster.running(service)]


@pytest.mark.parametrize(
    "name",
    [
        "a//b",
        "a/../b",
        "./a",
        "a%2Fb%2fc",
        "%41+%20%25%3F%23",
        "%C3%A9%FF",
        "a?b=%2F+&&",
        "a?" + "m" * 60_000,
    ],
    ids=lambda name: name[:20],
)
def test_a_target_arrives_byte_for_byte(cluster, name):
    status, _, body = ask(cluster, "PUT", target := f"{IMAGES}/{name}")
    assert (status, json.loads(body)["target"]) == (200, target)


def test_a_body_of_any_size_is_passed_on_as_it_comes(cluster):
    _, _, body = ask(cluster, "POST", IMAGES, body=b"first", headers={"Content-Length": str(1 << 40)})
    assert json.loads(body)["start"] == "first"


def test_an_answer_is_passed_on_as_it_comes(cluster):
    with connect(cluster) as connection:
        connection.request("GET", "/endless")
        assert json.loads(connection.getresponse().readline())["target"] == "/endless"


@pytest.mark.parametrize("target", ["/metrics", "/metrics?a", "/%6detrics", "//metrics"])
def test_metrics_stay_inside(cluster, target):
    status, headers, _ = ask(cluster, "GET", target)
    assert (status, headers["Replica"]) == (404, None)


def test_replicas_are_found_as_they_come_and_go(cluster):
    proxy, (first,) = cluster.running("proxy")[0].process, cluster.running("ingest")
    second = start_replica(cluster, "ingest")
    wait_until(lambda: {replica_of(cluster) for _ in range(4)} == {first.address, second.address}, proxy)

    first.kill()
    assert {replica_of(cluster) for _ in range(10)} == {second.address}

    second.kill()
    status, headers, body = ask(cluster, "PUT", f"{IMAGES}/a.png")
    assert (status, headers["Retry-After"]) == (502, "1")
    assert b"ingest" in body

    third = start_replica(cluster, "ingest")
    wait_until(lambda: replica_of(cluster) == third.address, proxy)


def test_the_log_holds_no_name_even_of_a_request_that_failed(cluster):
    (proxy,), headers = cluster.running("proxy"), {"Authorization": "Bearer private", "Referer": "private"}
    assert ask(cluster, "GET", f"{IMAGES}/private.png?label=private", headers=headers)[0] == 200
    assert ask(cluster, "GET", "/../private")[0] == 400
    cluster.stop("audit")
    assert ask(cluster, "PATCH", "/v1/audits/private")[0] == 502
    replica = start_replica(cluster, "audit")
    wait_until(lambda: replica_of(cluster, "GET", "/v1/audits") == replica.address, proxy.process)

    assert '"method":"PATCH","service":"audit","status":"502"' in proxy.log()
    assert "private" not in proxy.log()
