"""SeaweedFS, as a second S3 server."""

import json
import secrets
import socket
import subprocess
from pathlib import Path

from tests.servers import answers, program, wait_until

SERVICES = ("master", "volume", "filer", "s3")


class Seaweed:
    """Every port is on loopback, and telemetry is off."""

    def __init__(self, folder, credentials_file):
        self.folder = folder
        user, password = secrets.token_hex(8), secrets.token_hex(16)
        self.profile = f"seaweed-{user}"
        identity = {"name": "tests", "credentials": [{"accessKey": user, "secretKey": password}]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
        with credentials_file.open("a") as file:
            file.write(f"[{self.profile}]\naws_access_key_id={user}\naws_secret_access_key={password}\n")

    def __enter__(self):
        probes = [socket.create_server(("127.0.0.1", 0)) for _ in range(2 * len(SERVICES))]
        options = [f"{service}.port{kind}" for service in SERVICES for kind in ("", ".grpc")]
        self.ports = dict(zip(options, (probe.getsockname()[1] for probe in probes), strict=True))
        for probe in probes:
            probe.close()
        settings = self.ports | {
            "dir": ".",
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "s3": "true",
            "s3.ip.bind": "127.0.0.1",
            "s3.config": "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": "s3.sock",
            "filer.localSocket": "filer.sock",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 100,
        }
        self.url = f"http://127.0.0.1:{self.ports['s3.port']}"
        self.process = subprocess.Popen(
            [program("weed"), "server", *(f"-{name}={value}" for name, value in settings.items())],
            cwd=self.folder,
            env={"HOME": str(self.folder)},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(lambda: answers(f"{self.url}/healthz"), self.process)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        for service in SERVICES:  # no option moves these
            port = self.ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)

    def new_store(self):
        return f"s3:{self.url}/shards-{secrets.token_hex(6)}?profile={self.profile}"
