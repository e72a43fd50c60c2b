"""What Docker would enforce, and local processes cannot show."""

import re
import tomllib

import pytest

from tests.deploy.cluster import DEPLOY, REPOSITORY, STORES, compose_model

DOCKERFILE = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")


@pytest.fixture(scope="module")
def model():
    return compose_model()


def mounts(model, volume):
    """Whether each service that has the volume may write it."""
    return {
        name: not mount.get("read_only")
        for name, service in model["services"].items()
        for mount in service.get("volumes", ())
        if mount["source"] == volume
    }


def test_one_port_is_published_on_loopback(model):
    ports = [
        (name, port["host_ip"], port["published"])
        for name, service in model["services"].items()
        for port in service.get("ports", ())
    ]
    assert ports == [("proxy", "127.0.0.1", "8000")]


def test_secrets_reach_only_the_services_and_they_cannot_change_them(model):
    expected = {"setup": True, "ingest": False, "reconstruction": False, "audit": False}
    assert mounts(model, "key") == expected
    assert mounts(model, "config") == expected | {"passwords": True}


def test_a_store_has_one_volume_and_no_way_out(model):
    for store in STORES:
        service = model["services"][store]
        assert [mount["source"] for mount in service["volumes"]] == [store]
        assert set(mounts(model, store)) == {store, "passwords"}
        assert all(model["networks"][network].get("internal") for network in service["networks"])
        for other in ("catalog", "proxy"):
            assert not service["networks"].keys() & model["services"][other]["networks"].keys()


def test_what_a_service_needs_is_on_one_of_its_networks(model):
    services = model["services"]
    pairs = [(name, "proxy") for name in ("ingest", "reconstruction", "audit")]
    for name in ("ingest", "reconstruction", "audit", "setup"):
        pairs += [(name, server) for server in ("catalog", *STORES)]
    for one, other in pairs:
        assert services[one]["networks"].keys() & services[other]["networks"].keys(), (one, other)


def test_every_container_is_unprivileged_and_owns_its_volumes(model):
    owned = re.search(r"install -d -o corevault -g corevault -m 700 (.*)", DOCKERFILE)[1].split()
    for name, service in model["services"].items():
        assert (service["user"], service["cap_drop"]) == ("10001:10001", ["ALL"]), name
        assert re.search(rf"^FROM \S+ AS {service['build']['target']}$", DOCKERFILE, re.MULTILINE), name
        assert "healthcheck" in service or service["restart"] == "no", name
        for mount in service.get("volumes", ()):
            assert mount["target"].removeprefix("/cluster/") in owned, name


def test_the_build_context_has_the_files_that_the_images_copy():
    allowed = re.findall(r"^!(.*)", (REPOSITORY / ".dockerignore").read_text(), re.MULTILINE)
    assert all((REPOSITORY / path).exists() for path in allowed)
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*packages, project["project"]["readme"], *project["project"]["license-files"]} <= set(allowed)
    for pattern in re.findall(r"^COPY --chown=\S+ (\S+)", DOCKERFILE, re.MULTILINE):
        assert list(REPOSITORY.glob(pattern)), pattern
        assert pattern.partition("/")[0] in allowed


def test_variables_choose_the_port_the_model_and_the_minio_image():
    chosen = {"COREVAULT_PORT": "8123", "COREVAULT_MODEL": "resnet50", "MINIO_IMAGE": "example/minio"}
    services = compose_model(**chosen)["services"]
    assert services["proxy"]["ports"][0]["published"] == "8123"
    assert services["reconstruction"]["build"]["args"] == {"MODEL": "resnet50", "TORCH_INDEX": ""}
    assert "--model=resnet50" in services["reconstruction"]["command"]
    assert {services[store]["build"]["args"]["MINIO_IMAGE"] for store in STORES} == {"example/minio"}
