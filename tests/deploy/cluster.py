"""docker-compose.yml as local processes, run from its own commands, environment, health checks and files.

Only places change. A container's /cluster is a folder with links to the volumes that it mounts, it listens
on a loopback address of its own, and each port becomes a free one.
"""

import itertools
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

from tests.deploy.name_server import NameServer
from tests.servers import TOOLS, free_port, program, unprivileged, wait_until

REPOSITORY = Path(__file__).parents[2]
DEPLOY = REPOSITORY / "deploy"
START_SECONDS = 280
STORES = [f"store-{number}" for number in range(1, 6)]

_PLACE = re.compile(
    r"(?P<path>/cluster/)|(?P<resolver>127\.0\.0\.11:53)|(?P<own>0\.0\.0\.0|127\.0\.0\.1\b)"
    r"|(?<=[@/])(?P<host>[\w-]+)(?=:\d)|\b(?P<port>8000|9000|5432)\b"
)


def compose_model(**variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    done = subprocess.run(command, cwd=REPOSITORY, env=variables, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


@dataclass
class Container:
    service: str
    address: str
    root: Path
    process: subprocess.Popen | None = None

    @property
    def running(self):
        return bool(self.process) and self.process.poll() is None

    def log(self):
        return (self.root / "log").read_text()

    def kill(self):
        if self.running:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Cluster:
    def __init__(self):
        for name in ("curl", "minio", "nginx", "postgres"):
            program(name)
        self.services = compose_model()["services"]
        self.containers = []
        self._ports = {port: str(free_port()) for port in ("8000", "9000", "5432")}
        self._addresses = (f"127.0.1.{number}" for number in itertools.count(1))
        self._fixed_addresses = {name: next(self._addresses) for name in (*STORES, "catalog", "proxy")}
        self.url = f"http://{self.endpoint('proxy', '8000')}"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="corevault-cluster-"))
        self.folder.chmod(0o711)  # PostgreSQL and nginx may run as another user
        self._names = NameServer(lambda name: [replica.address for replica in self.running(name)])
        return self

    def __exit__(self, *_):
        self.stop(*self.services)
        self._names.close()
        shutil.rmtree(self.folder)

    def endpoint(self, server, port):
        return f"{self._fixed_addresses[server]}:{self._ports[port]}"

    def volume(self, name):
        (folder := self.folder / "volumes" / name).mkdir(parents=True, exist_ok=True)
        return folder

    def running(self, service):
        return [found for found in self.containers if found.service == service and found.running]

    def up(self, *wanted, **scale):
        """As `docker compose up --wait --scale ...`, but a job that has succeeded is not run again."""
        graph = {name: service.get("depends_on", {}) for name, service in self.services.items()}
        order, needed = list(TopologicalSorter(graph).static_order()), set(wanted or graph)
        for name in reversed(order):
            needed.update(graph[name] if name in needed else ())
        order = [name for name in order if name in needed]
        for name in order:
            for other, dependency in graph[name].items():
                if dependency["condition"] != "service_started":
                    self.wait(other)
            if not self._has_succeeded(name):
                for _ in range(scale.get(name, 1) - len(self.running(name))):
                    self.start(name)
        for name in order:
            self.wait(name)

    def wait(self, service):
        """Until it is healthy or, if it is a job, has succeeded."""
        check = self.services[service].get("healthcheck")
        if not check:
            latest = self._latest(service)
            assert latest.process.wait(START_SECONDS) == 0, latest.log()
            return
        for container in self.running(service) or [self._latest(service)]:
            probe = [self._localized(word, container) for word in check["test"][1:]]
            options = {"env": self._environment(container), "capture_output": True}
            try:
                wait_until(
                    lambda: subprocess.run(probe, **options).returncode == 0,  # noqa: B023
                    container.process,
                    START_SECONDS,
                )
            except RuntimeError as error:
                raise RuntimeError(f"{service} did not start:\n{container.log()}") from error

    def start(self, service, command=None):
        definition, container = self.services[service], self._new_container(service)
        if not command and (model := definition["build"].get("args", {}).get("MODEL")):
            self._fetch_model(model)
        command = command or [*(definition["entrypoint"] or ()), *definition["command"]]
        as_user = unprivileged() if service in ("catalog", "proxy") else []
        with (container.root / "log").open("a") as log:
            container.process = subprocess.Popen(
                as_user + [self._localized(word, container) for word in command],
                env=self._environment(container),
                cwd=container.root,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.containers.append(container)
        return container

    def run(self, service, *command):
        """As `docker compose run --no-deps`. Gives the exit code and the output."""
        container = self.start(service, command)
        code = container.process.wait(START_SECONDS)
        self.containers.remove(container)
        return code, container.log()

    def corevault(self, *arguments):
        code, output = self.run("setup", "corevault", *arguments)
        assert code == 0, output
        return output

    def stop(self, *services):
        for container in self.containers:
            if container.service in services and container.running:
                if container.service == "catalog":  # killed, it would leave shared memory behind
                    container.process.send_signal(signal.SIGQUIT)
                    container.process.wait(START_SECONDS)
                container.kill()

    def new_token(self, scope="admin"):
        return self.corevault("token", "create", "--scope", scope).strip()

    def _latest(self, service):
        return next((found for found in reversed(self.containers) if found.service == service), None)

    def _has_succeeded(self, service):
        latest = self._latest(service)
        return self.services[service]["restart"] == "no" and latest and latest.process.poll() == 0

    def _new_container(self, service):
        address = self._fixed_addresses.get(service) or next(self._addresses)
        container = Container(service, address, Path(tempfile.mkdtemp(prefix=f"{service}-", dir=self.folder)))
        for mount in self.services[service].get("volumes", ()):
            link = Path(self._localized(mount["target"], container))
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(self.volume(mount["source"]))
        for name in ("deploy", "run"):
            (container.root / name).mkdir()
        for file in filter(Path.is_file, DEPLOY.iterdir()):
            (container.root / "deploy" / file.name).write_text(self._localized(file.read_text(), container))
        return container

    def _localized(self, text, container):
        def place(found):
            return {
                "path": f"{container.root}/",
                "resolver": f"127.0.0.1:{self._names.port}",
                "own": container.address,
                "host": self._fixed_addresses.get(found[0], found[0]),
                "port": self._ports.get(found[0]),
            }[found.lastgroup]

        return _PLACE.sub(place, text)

    def _environment(self, container):
        given = self.services[container.service].get("environment", {})
        caches = ("HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "NUMBA_CACHE_DIR")
        return {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS), os.environ["PATH"]]),
            **{name: os.environ[name] for name in caches if name in os.environ},
            **{name: self._localized(value, container) for name, value in given.items()},
        }

    def _fetch_model(self, model):
        """What building the image does, unless the model is in the hub's cache."""
        from huggingface_hub import try_to_load_from_cache

        if not try_to_load_from_cache(model, "model.safetensors"):
            subprocess.run([sys.executable, DEPLOY / "fetch_model.py", model], check=True)
