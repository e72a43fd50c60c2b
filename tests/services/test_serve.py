"""`corevault serve` as a process."""

import datetime
import ipaddress
import json
import signal
import subprocess
import sys
import time

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import corevault
from tests.samples import decoded, encoded, photo, psnr
from tests.servers import program


def test_curl_round_trips_an_image_and_a_stop_lets_a_request_finish(make_vault, tmp_path):
    vault = make_vault()
    token = vault.create_token(["read", "write"]).token
    command = [sys.executable, "-m", "corevault", "serve", "--port", "0", "--vault", vault._backend.location]
    server = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        url = json.loads(next(line for line in server.stderr if '"listening"' in line))["url"]
        assert url.startswith("http://127.0.0.1:")
        (tmp_path / "photo.png").write_bytes(encoded(photo()))
        curl = [program("curl"), "-fsS", "-H", f"Authorization: Bearer {token}"]
        for arguments in (("-T", "photo.png"), ("-o", "back.png")):
            subprocess.run(
                [*curl, *arguments, f"{url}/v1/datasets/pets/images/photo.png"], cwd=tmp_path, check=True
            )
        assert psnr(photo(), decoded((tmp_path / "back.png").read_bytes())) >= 40

        def body():
            yield b"before "
            time.sleep(0.5)
            server.send_signal(signal.SIGTERM)
            time.sleep(0.5)
            yield b"after"

        headers = {"Authorization": f"Bearer {token}"}
        assert (
            httpx.put(f"{url}/v1/datasets/pets/images/late", content=body(), headers=headers).status_code
            == 201
        )
        assert server.wait(60) in (0, -signal.SIGTERM)
        assert [json.loads(line)["status"] for line in server.stderr] == [201, 200, 201]
    finally:
        server.kill()
    assert vault.dataset("pets").download("late") == b"before after"


def test_tls(serve, tmp_path, monkeypatch):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - datetime.timedelta(1), now + datetime.timedelta(1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    files, pem = (tmp_path / "cert.pem", tmp_path / "key.pem"), serialization.Encoding.PEM
    files[0].write_bytes(certificate.public_bytes(pem))
    files[1].write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    served = serve(tls=files)
    monkeypatch.setattr("corevault._http.ATTEMPTS", 1)
    with served.connect() as vault, pytest.raises(corevault.Unavailable, match="CERTIFICATE_VERIFY_FAILED"):
        vault.status()
    monkeypatch.setenv("SSL_CERT_FILE", str(files[0]))
    with served.connect() as vault:
        assert (served.url[:6], vault.status().writable) == ("https:", True)


def test_a_port_that_is_taken(serve, cli):
    served = serve()
    failed = cli("serve", "--vault", served.embedded._backend.location, "--port", httpx.URL(served.url).port)
    assert (failed.code, "already in use" in failed.err) == (1, True)


def test_a_model_without_torch_is_refused_at_the_start(make_vault):
    script = "import sys; sys.modules['torch'] = None; from corevault.cli.main import run; run()"
    options = ["--vault", make_vault()._backend.location, "--port", "0", "--model", "resnet18"]
    ran = subprocess.run(
        [sys.executable, "-c", script, "serve", *options], capture_output=True, text=True, timeout=60
    )
    assert ran.returncode == 1
    assert "needs the 'torch' extra" in ran.stderr


def test_json_without_its_content_type_is_named(serve):
    answer = serve().request("PATCH", "/v1/datasets/pets/images/a.png", content=b'{"label": "dog"}')
    assert answer.status_code == 422
    assert "Content-Type: application/json" in answer.json()["detail"]
