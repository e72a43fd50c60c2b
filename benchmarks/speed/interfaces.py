"""The same operations through each of corevault's interfaces.

`copy` names a dataset. `read`, `names` and `classify` return how many images they gave.
"""

import json
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import NamedTuple

import httpx

import corevault
from benchmarks.speed.measuring import run_measured
from benchmarks.speed.peers import on_threads
from tests.samples import decoded
from tests.servers import Service

COREVAULT = Path(sys.executable).with_name("corevault")
EMBEDDED, REMOTE, CLI, HTTP = "embedded SDK", "remote SDK", "command line", "plain HTTP"


class Sdk:
    def __init__(self, vault, scratch):
        self.vault, self.scratch = vault, scratch

    def put(self, copy, folder, **options):
        assert not self.vault.dataset(copy).put_folder(folder, **options).refused

    def read(self, copy, names):
        return sum(1 for _ in self.scan(copy))

    def scan(self, copy):
        return ((sample.name, sample.pixels) for sample in self.vault.dataset(copy).scan())

    def get(self, copy, name):
        return self.vault.dataset(copy).get(name)

    def export(self, copy):
        return self.vault.dataset(copy).get_folder(mkdtemp(dir=self.scratch)).written

    def names(self, copy):
        return len(self.vault.dataset(copy).names())

    def classify(self, copy, model):
        return sum(1 for _ in self.vault.dataset(copy).classify(model))

    def relabel(self, copy, name):
        self.vault.dataset(copy).relabel(name, "other")

    def delete(self, copy, name):
        self.vault.dataset(copy).delete(name)

    def upkeep(self, operation, **options):
        getattr(self.vault, operation)(**options)


class Cli:
    """Its times include starting Python, and reading means writing PNG files."""

    def __init__(self, vault_folder, scratch):
        self.vault_folder, self.scratch = vault_folder, scratch
        self.peak_bytes = 0

    def run(self, *arguments, **options):
        flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
        output, self.peak_bytes = run_measured(COREVAULT, "--vault", self.vault_folder, *arguments, *flags)
        return output

    def put(self, copy, folder, **options):
        self.run("put", folder, copy, **options)

    def read(self, copy, names):
        return self.export(copy)

    def get(self, copy, name):
        self.run("get", f"{copy}/{name}", self.scratch / "one.png", force=True)
        return decoded((self.scratch / "one.png").read_bytes())

    def export(self, copy):
        return json.loads(self.run("get", copy, mkdtemp(dir=self.scratch), json=True))["written"]

    def names(self, copy):
        return len(self.run("ls", copy).splitlines())

    def classify(self, copy, model):
        return len(self.run("classify", copy, model=model, json=True).splitlines())

    def delete(self, copy, name):
        self.run("rm", f"{copy}/{name}")

    def upkeep(self, operation, **options):
        self.run(operation, **options)


class Http:
    """A put is one batch. A read is a request for each image, which comes back as a PNG."""

    def __init__(self, url, token):
        self.client = httpx.Client(
            base_url=f"{url}/v1", headers={"Authorization": f"Bearer {token}"}, timeout=600
        )

    def send(self, method, path, **request):
        return self.client.request(method, path, **request).raise_for_status()

    def put(self, copy, folder, **options):
        def frame(path):
            file = path.read_bytes()
            return json.dumps({"name": path.name, "size": len(file)}).encode() + b"\n" + file

        body = map(frame, sorted(folder.iterdir()))
        answer = self.send("POST", f"/datasets/{copy}/images", params=options, content=body)
        assert not answer.json()["refused"]

    def put_singly(self, copy, folder):
        def put_one(path):
            self.send("PUT", f"/datasets/{copy}/images/{path.name}", content=path.read_bytes())

        on_threads(put_one, sorted(folder.iterdir()), 16)

    def read(self, copy, names):
        return on_threads(lambda name: self.get(copy, name), names)

    def get(self, copy, name):
        return decoded(self.send("GET", f"/datasets/{copy}/images/{name}").content)

    def names(self, copy):
        count, after = 0, ""
        while after is not None:
            page = self.send("GET", f"/datasets/{copy}/images", params={"limit": 1000, "after": after}).json()
            count, after = count + len(page["images"]), page["next"]
        return count

    def classify(self, copy, model):
        lines = self.send("POST", f"/datasets/{copy}/classify", json={"model": model}).text.splitlines()
        return len(lines) - 2  # the snapshot, and `done`

    def relabel(self, copy, name):
        self.send("PATCH", f"/datasets/{copy}/images/{name}", json={"label": "other"})

    def delete(self, copy, name):
        self.send("DELETE", f"/datasets/{copy}/images/{name}")

    def upkeep(self, operation, **options):
        path = "/audits" if operation == "audit" else f"/{operation}"
        self.send("GET" if operation == "status" else "POST", path, params=options)


class Deployment(NamedTuple):
    vault: corevault.Vault
    service: Service
    token: str
    interfaces: dict


@contextmanager
def deploy(minio, scratch, model=None):
    """A new vault at the defaults on five buckets, with its service."""
    scratch = Path(mkdtemp(dir=scratch))
    home = scratch / "vault"
    with ExitStack() as stack:
        vault = stack.enter_context(corevault.create(home, [minio.new_store() for _ in range(5)]))
        service = stack.enter_context(Service(home, *(["--model", model] if model else [])))
        token = vault.create_token(["admin"]).token
        interfaces = {
            EMBEDDED: Sdk(vault, scratch),
            REMOTE: Sdk(stack.enter_context(corevault.connect(service.url, token=token)), scratch),
            CLI: Cli(home, scratch),
            HTTP: Http(service.url, token),
        }
        yield Deployment(vault, service, token, interfaces)
