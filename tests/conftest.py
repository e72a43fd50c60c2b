import itertools
import os
import threading
from contextlib import ExitStack
from typing import NamedTuple

import httpx
import pytest
from hypothesis import settings

import corevault
from corevault.cli.main import run
from tests.chance import faint_alarms as faint_alarms
from tests.chance import pytest_runtest_call as pytest_runtest_call
from tests.servers import Minio, Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def aws_credentials(tmp_path_factory):
    """No test sees the user's keys, vault or credentials."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("COREVAULT_", "AWS_"))]:
            patch.delenv(name)
        patch.setenv("XDG_CONFIG_HOME", str(home))
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(home / "credentials"))
        yield home / "credentials"


@pytest.fixture(scope="session")
def minio(tmp_path_factory, aws_credentials):
    with Minio(tmp_path_factory.mktemp("minio"), aws_credentials) as server:
        yield server


@pytest.fixture(scope="session")
def five_minios(tmp_path_factory, aws_credentials):
    """A test that kills or freezes one brings it back."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(Minio(tmp_path_factory.mktemp("minio"), aws_credentials)) for _ in range(5)
        ]


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def make_vault(tmp_path):
    """`corevault.create` in a new folder."""
    numbers = itertools.count()
    with ExitStack() as stack:
        yield lambda *stores, **options: stack.enter_context(
            corevault.create(tmp_path / f"vault-{next(numbers)}", *stores, **options)
        )


class Served(NamedTuple):
    url: str
    token: str  # with the scope admin
    embedded: corevault.Vault  # the same vault, from its folder

    def connect(self, token=None):
        return corevault.connect(self.url, token=token or self.token)

    def new_token(self, *scopes, datasets=()):
        return self.embedded.create_token(scopes, datasets).token

    def request(self, method, path, *, token=None, headers=None, **options):
        headers = {"Authorization": f"Bearer {token or self.token}", **(headers or {})}
        return httpx.request(method, self.url + path, headers=headers, timeout=120, **options)


@pytest.fixture
def serve(make_vault):
    """Serve a vault, by default a new one, from a thread. Takes the fields of the services' Options."""
    from corevault_services.server import Options, Server

    def start(vault=None, tls=None, **options):
        vault = vault or make_vault()
        server = Server(vault._engine, Options(**options), "127.0.0.1", 0, tls)
        thread = threading.Thread(target=server.run, daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        return Served(server.url, vault.create_token(["admin"]).token, vault)

    with ExitStack() as stack:
        yield start


@pytest.fixture(params=["embedded", "remote"])
def vault(request, make_vault):
    """An empty vault, through each back end."""
    if request.param == "embedded":
        yield make_vault()
    else:
        with request.getfixturevalue("serve")().connect() as remote:
            yield remote


class Ran(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """The command line, in this process."""

    def call(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit:
            run([str(argument) for argument in arguments])
        return Ran(exit.value.code or 0, *capsys.readouterr())

    return call
