"""The whole cluster, through its proxy."""

import configparser
import subprocess
from urllib.parse import quote

import httpx
import minio
import pytest
import skimage.data

import corevault
from tests.deploy.cluster import STORES, Cluster
from tests.deploy.outage import REPLICAS, run_outage
from tests.samples import decoded, encoded, photo, psnr

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as cluster:
        cluster.up(**REPLICAS)
        yield cluster


@pytest.fixture(scope="module")
def token(cluster):
    return cluster.new_token()


@pytest.fixture
def vault(cluster, token):
    with corevault.connect(cluster.url, token=token) as vault:
        yield vault


@pytest.fixture
def http(cluster, token):
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(base_url=cluster.url, headers=headers, timeout=120, trust_env=False) as client:
        yield client


def profiles_of(cluster):
    profiles = configparser.RawConfigParser()
    profiles.read(cluster.volume("config") / "aws-credentials")
    return profiles


def test_curl_round_trips_an_image_and_no_log_names_it(cluster, token, tmp_path):
    (tmp_path / "photo.png").write_bytes(encoded(photo()))
    url = f"{cluster.url}/v1/datasets/pets/images/{quote('private é/100% a+b?#.png')}"
    curl = ["curl", "-fsS", "--noproxy", "*", "-H", f"Authorization: Bearer {token}", url]
    for option in (("-T", "photo.png"), ("-o", "back.png")):
        subprocess.run([*curl, *option], cwd=tmp_path, check=True, stdout=subprocess.DEVNULL)
    assert psnr(photo(), decoded((tmp_path / "back.png").read_bytes())) >= 40

    logs = "".join(container.log() for container in cluster.containers)
    assert "private" not in logs
    assert token not in logs


def test_the_sdk_works_through_the_proxy(vault):
    dataset, metadata = vault.dataset("batch"), {"note": "é" * 5000}
    assert dataset.put_many((f"{seed}.png", photo(seed)) for seed in range(6)).cores == 6
    dataset.put("noted.png", photo(6), metadata=metadata)
    dataset.relabel("0.png", "cat")
    dataset.delete("1.png")
    samples = {sample.name: sample for sample in dataset.scan()}
    assert (len(samples), samples["0.png"].label, samples["noted.png"].metadata) == (6, "cat", metadata)
    assert psnr(photo(5), samples["5.png"].pixels) >= 40
    assert dataset.delete_all() == 6


def test_the_services_refuse_an_oversized_file_before_it_is_sent(cluster, token):
    url, size = f"{cluster.url}/v1/datasets/pets/images/large.png", f"Content-Length: {2 << 30}"
    curl = ["curl", "-sS", "--noproxy", "*", "--max-time", "30", "-H", f"Authorization: Bearer {token}"]
    answer = subprocess.run([*curl, "-X", "PUT", "-H", size, "-d", "start", url], capture_output=True)
    assert b"over the limit of 1 GiB" in answer.stdout


def test_an_infer_token_gets_predictions_and_no_pixels(cluster, vault):
    vault.dataset("kitchen").put("cup.png", skimage.data.coffee())
    with corevault.connect(cluster.url, token=vault.create_token(["infer"]).token) as limited:
        (prediction,) = limited.dataset("kitchen").classify("timm/resnet18.a1_in1k")
        with pytest.raises(corevault.Forbidden):
            limited.dataset("kitchen").get("cup.png")
    assert prediction.top[0].name == "espresso"


def test_an_audit_runs_and_is_kept(http):
    made = http.post("/v1/audits")
    assert made.status_code == 201, made.text
    assert http.get(made.headers["Location"]).json() == made.json()


def test_a_store_takes_its_own_password_alone(cluster):
    profiles = profiles_of(cluster)
    assert len({profiles[store]["aws_secret_access_key"] for store in STORES}) == len(STORES)

    def buckets(user, password):
        endpoint = cluster.endpoint("store-1", "9000")
        return [bucket.name for bucket in minio.Minio(endpoint, user, password, secure=False).list_buckets()]

    assert buckets(*profiles["store-1"].values()) == ["shards"]
    for other in (profiles["store-2"].values(), ("minioadmin", "minioadmin")):
        with pytest.raises(minio.S3Error):
            buckets(*other)


def test_running_services_follow_a_key_rotation(cluster, vault):
    dataset, old = vault.dataset("rotated"), cluster.corevault("key", "export")
    dataset.put("before.png", photo(1))
    cluster.corevault("key", "rotate")
    dataset.put("after.png", photo(2))
    assert old != (cluster.volume("key") / "vault.key").read_text()
    assert psnr(photo(1), dataset.get("before.png")) >= 40
    assert psnr(photo(2), dataset.get("after.png")) >= 40


def test_running_services_follow_a_store_to_a_new_profile(cluster, vault):
    credentials = cluster.volume("config") / "aws-credentials"
    user, password = profiles_of(cluster)["store-5"].values()
    with credentials.open("a") as file:
        file.write(f"[moved]\naws_access_key_id={user}\naws_secret_access_key={password}\n")
    assert cluster.run("passwords") == (0, "")

    old, new = "s3:http://store-5:9000/shards?profile=store-5", "s3:http://store-5:9000/moved?profile=moved"
    cluster.corevault("store", "replace", old, new)
    assert not vault.dataset("moved").put("a.png", photo(3)).degraded
    cluster.corevault("verify")


def test_no_acknowledged_image_is_lost_when_replicas_and_a_store_are_killed(cluster, token, vault):
    outcome = run_outage(cluster, token, clients=8, seconds=6)
    assert (outcome.errors, outcome.wrong, outcome.lost) == ([], [], [])
    assert 8 <= len(outcome.degraded) < len(outcome.acknowledged)

    cluster.up("store-2")
    assert vault.repair().sound
    assert vault.status().degraded_packs == 0
