"""cluster.md, against the cluster as local processes and against docker-compose.yml."""

import re
import shlex
from pathlib import Path

from tests.deploy.cluster import REPOSITORY, Cluster, compose_model
from tests.docs.manual import PAGES
from tests.docs.reader import PHOTOS
from tests.samples import decoded, psnr, write_folder

PAGE = PAGES["cluster.md"].read_text()

DOCKER = """#!/bin/bash
[[ "$*" == "compose up --build --wait" ]] && exit
[[ "${{*:1:6}}" == "compose run --rm -T --no-deps setup" ]] && exec env -i {environment} "${{@:7}}"
exit 1
"""


def test_examples(reader):
    with Cluster() as cluster:
        cluster.up()
        variables = cluster._environment(cluster._new_container("setup"))
        environment = shlex.join(f"{name}={value}" for name, value in variables.items())
        write_folder(reader.home, {"bin/docker": DOCKER.format(environment=environment)})
        Path("bin/docker").chmod(0o700)

        password = (cluster.volume("store-2") / "password").read_text()
        profile = f"[offsite]\naws_access_key_id=corevault\naws_secret_access_key={password}\n"
        Path("offsite-profile.ini").write_text(profile)
        reader.places |= {
            "127.0.0.1:8000": cluster.endpoint("proxy", "8000"),
            "store-1:9000": cluster.endpoint("store-1", "9000"),
            "https://s3.example.com/shards": f"http://{cluster.endpoint('store-2', '9000')}/offsite",
        }

        def lose_the_key():
            (cluster.volume("key") / "vault.key").unlink()
            next(reader.home.glob("corevault-*.key")).rename("BACKUP")

        reader.follow("cluster.md", before={"< BACKUP": lose_the_key})
        cluster.stop("store-1", "store-3", "store-4")  # which leaves three only with the new store
        reader.type("corevault get pets/cat/1.png back.png")
        assert psnr(PHOTOS["cat/1.png"], decoded(Path("back.png").read_bytes())) >= 40


def rows(heading):
    """The names in code, in each cell of the table whose first heading this is."""
    table = re.search(rf"^\| {heading} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)[1]
    return [[re.findall("`(.*?)`", cell) for cell in row.split("|")[1:-1]] for row in table.splitlines()]


def test_the_services_and_volumes_are_those_of_the_file():
    model = compose_model()
    between = {"store-2", "store-3", "store-4"}
    assert {name for row in rows("service") for name in row[0]} | between == set(model["services"])
    assert {name for row in rows("service") for name in row[2]} <= set(model["volumes"])
    assert {name for row in rows("what was lost") for name in row[0]} <= set(model["volumes"])
    assert set(re.findall(r"--scale (\w+)=", PAGE)) <= set(model["services"])
    assert f"docker volume rm {model['name']}_NAME" in PAGE


def test_the_variables_and_their_defaults_are_those_of_the_file():
    defaults = dict(re.findall(r"\$\{(\w+):-(.*?)\}", (REPOSITORY / "docker-compose.yml").read_text()))
    shown = {row[0][0]: row[1] for row in rows("variable")}
    assert shown.keys() == defaults.keys()
    for name in ("COREVAULT_PORT", "COREVAULT_MODEL"):
        assert shown[name] == [defaults[name]]
