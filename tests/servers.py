"""Real servers for tests and benchmarks, on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

TOOLS = Path(__file__).parents[1] / ".tools" / "bin"


def program(name):
    """The path of a program that `make test` installs."""
    found = shutil.which(name, path=TOOLS) or shutil.which(name)
    if not found:
        reason = f"{name} is not installed. The README says what `make test` needs."
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(ready, process, seconds=90):
    deadline = time.monotonic() + seconds
    while not ready():
        if process.poll() is not None or time.monotonic() > deadline:
            process.kill()
            raise RuntimeError(f"{process.args[0]} did not start")
        time.sleep(0.05)


def answers(url):
    try:
        return httpx.get(url, trust_env=False, verify=False).status_code == 200
    except httpx.TransportError:
        return False


class Minio:
    """One MinIO process, with credentials of its own in the AWS profile `self.profile`."""

    def __init__(self, folder, credentials_file):
        self.folder, self.port = Path(folder), free_port()
        self.profile = f"minio-{self.port}"
        self.user, self.password = secrets.token_hex(8), secrets.token_hex(16)
        self.url, self.process = f"http://127.0.0.1:{self.port}", None
        with Path(credentials_file).open("a") as file:
            file.write(
                f"[{self.profile}]\naws_access_key_id={self.user}\naws_secret_access_key={self.password}\n"
            )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        settings = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
            "MINIO_CALLHOME_ENABLE": "off",
        }
        command = [
            program("minio"),
            "server",
            "--quiet",
            "--address",
            f"127.0.0.1:{self.port}",
            self.folder / "data",
        ]
        self.process = subprocess.Popen(
            command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        wait_until(lambda: answers(f"{self.url}/minio/health/cluster"), self.process)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def use_tls(self, certificate):
        """Before it starts. `certificate` is trustme's."""
        folder = self.folder / ".minio" / "certs"
        folder.mkdir(parents=True)
        certificate.cert_chain_pems[0].write_to_path(folder / "public.crt")
        certificate.private_key_pem.write_to_path(folder / "private.key")
        self.url = self.url.replace("http:", "https:")

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def new_store(self):
        """The location of a bucket that does not exist yet."""
        return f"s3:{self.url}/shards-{secrets.token_hex(6)}?profile={self.profile}"

    def client(self):
        import minio

        return minio.Minio(
            f"127.0.0.1:{self.port}", self.user, self.password, secure=False, region="us-east-1"
        )


def unprivileged():
    """The start of a command, as PostgreSQL refuses to run as root.

    Another real user might not reach the checkout. In a user namespace, root only looks like one.
    """
    return [program("unshare"), "--map-user=65534", "--map-group=65534"] if os.geteuid() == 0 else []


class Postgres:
    def __enter__(self):
        initdb, postgres = program("initdb"), program("postgres")
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="corevault-postgres-")), free_port()
        options = {"cwd": self.folder, "stdout": subprocess.DEVNULL}
        create = [initdb, "--no-sync", "--auth=trust", "--username=corevault", "--encoding=UTF8", "data"]
        subprocess.run(unprivileged() + create, check=True, **options)
        command = [postgres, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.process = subprocess.Popen(unprivileged() + command, stderr=subprocess.DEVNULL, **options)
        ready = [program("pg_isready"), "-q", "-h", "127.0.0.1", "-p", str(self.port), "-U", "corevault"]
        wait_until(lambda: subprocess.run(ready).returncode == 0, self.process)
        return self

    def __exit__(self, *_):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
        shutil.rmtree(self.folder)

    def new_database(self):
        import psycopg

        server, name = f"postgresql://corevault@127.0.0.1:{self.port}", f"vault_{secrets.token_hex(6)}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"


class Service:
    """`corevault serve` on a vault's folder, as a process."""

    def __init__(self, folder, *options):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._command = [
            sys.executable,
            "-m",
            "corevault",
            "serve",
            "--vault",
            str(folder),
            "--port",
            str(port),
            *options,
        ]

    def __enter__(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        wait_until(lambda: answers(f"{self.url}/healthz"), self.process)
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()


@contextmanager
def scratch_minio():
    """For a benchmark: a MinIO and a folder, with keys and credentials kept inside it."""
    with tempfile.TemporaryDirectory(prefix="corevault-benchmark-") as name:
        folder = Path(name)
        os.environ |= {"XDG_CONFIG_HOME": name, "AWS_SHARED_CREDENTIALS_FILE": str(folder / "credentials")}
        os.environ.pop("COREVAULT_KEY_FILE", None)
        with Minio(folder / "minio", folder / "credentials") as minio:
            yield minio, folder
