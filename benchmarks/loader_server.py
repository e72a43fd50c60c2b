"""A MinIO with TLS, since LitData reads from no other."""

import os
import subprocess

import httpx
import minio

from tests.servers import Minio, program, wait_until


class TlsMinio(Minio):
    """From its start, this process and its children trust its certificate and no other."""

    def start(self):
        certificates = self.folder / ".minio" / "certs"
        certificates.mkdir(parents=True)
        request = (
            "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=benchmark "
            "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE "
            "-keyout private.key -out public.crt"
        )
        subprocess.run(
            [program("openssl"), *request.split()], cwd=certificates, check=True, capture_output=True
        )
        trusting = ("SSL_CERT_FILE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE")
        os.environ |= dict.fromkeys(trusting, str(certificates / "public.crt"))
        os.environ["SSL_CERT_DIR"] = str(certificates)

        self.url = f"https://127.0.0.1:{self.port}"
        settings = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.user,
            "MINIO_ROOT_PASSWORD": self.password,
        }
        settings |= dict.fromkeys(("MINIO_BROWSER", "MINIO_UPDATE", "MINIO_CALLHOME_ENABLE"), "off")
        command = [
            program("minio"),
            "server",
            "--address",
            f"127.0.0.1:{self.port}",
            "--certs-dir",
            certificates,
        ]
        self.process = subprocess.Popen(
            [*command, self.folder / "data"],
            env=settings,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        wait_until(self._ready, self.process)

    def _ready(self):
        try:
            return httpx.get(f"{self.url}/minio/health/cluster").is_success
        except httpx.TransportError:
            return False

    def client(self):
        return minio.Minio(f"127.0.0.1:{self.port}", self.user, self.password, region="us-east-1")
