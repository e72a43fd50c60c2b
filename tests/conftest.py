import itertools
import os
from contextlib import ExitStack
from typing import NamedTuple

import pytest
from hypothesis import settings

import corevault
from corevault.cli.main import run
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
