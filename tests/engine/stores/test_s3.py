"""Servers that refuse or misbehave."""

import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import trustme
from minio.credentials import AssumeRoleProvider

from corevault_engine.errors import InvalidArgument
from corevault_engine.stores import s3
from corevault_engine.stores.locations import open_store
from corevault_engine.stores.protocol import NoSuchObject, StoreError, StoreFull
from tests.servers import Minio, free_port


@pytest.fixture
def answering(monkeypatch):
    """A store whose server gives one answer to everything, and the paths that it was asked for."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "user")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "password")
    servers = []

    def serve(status, body=b"", headers=(), delay=0):
        asked = []

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                asked.append(self.path)
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                time.sleep(delay)
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/xml",
                    "Content-Length": len(body),
                    **dict(headers),
                }.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = answer

        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return open_store(f"s3:http://127.0.0.1:{server.server_port}/bucket", Path()), asked

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


def refusal(code):
    return f"<Error><Code>{code}</Code></Error>".encode()


@pytest.mark.parametrize(
    ("status", "body"), [(200, b"<not xml"), (403, b"\xff\x00"), (500, b""), (404, b"<a/>")]
)
def test_nonsense_is_that_stores_failure(answering, status, body):
    store, _ = answering(status, body)
    with pytest.raises(StoreError):
        list(store.list())


def test_a_full_bucket_says_so(answering):
    with pytest.raises(StoreFull):
        answering(507, refusal("XMinioStorageFull"))[0].write("object", b"1")


def test_a_server_without_versioning_keeps_no_versions(answering):
    assert not answering(501, refusal("NotImplemented"))[0].keeps_versions()


def test_a_redirect_is_not_followed(answering):
    store, asked = answering(307, headers={"Location": "/elsewhere"})
    with pytest.raises(StoreError):
        store.read("object", 0, 1)
    assert asked == ["/bucket/object"]


@pytest.mark.parametrize("length", [10, 100_000])
def test_no_more_is_read_than_was_asked_for(answering, length):
    store, _ = answering(200, bytes(1 << 20), {"Content-Length": 1 << 40})
    assert store.read("object", 0, length) == bytes(length)


def test_a_body_that_breaks_off_is_a_failure(answering):
    with pytest.raises(StoreError):
        answering(206, bytes(5), {"Content-Length": 10})[0].read("object", 0, 10)


def test_a_busy_server_is_asked_three_times(answering):
    store, asked = answering(503, refusal("SlowDown"))
    with pytest.raises(StoreError, match="SlowDown"):
        store.read("object", 0, 1)
    assert len(asked) == 3


def test_reads_and_writes_both_ignore_a_proxy(answering, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.delenv("NO_PROXY", raising=False)
    store, asked = answering(200, b"1")
    store.write("object", b"1")
    assert store.read("object", 0, 1) == b"1"
    assert len(asked) == 2


def test_temporary_credentials(minio, monkeypatch):
    location = minio.new_store()
    open_store(location, Path()).prepare()
    temporary = AssumeRoleProvider(
        sts_endpoint=minio.url, access_key=minio.user, secret_key=minio.password, region="us-east-1"
    ).retrieve()
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", temporary.access_key)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", temporary.secret_key)
    monkeypatch.setenv("AWS_SESSION_TOKEN", temporary.session_token)
    store = open_store(location.partition("?")[0], Path())
    store.write("object", b"content")
    assert store.read("object", 1, 3) == b"ont"


def test_tls_with_a_private_authority(tmp_path, aws_credentials, monkeypatch):
    server, authority = Minio(tmp_path, aws_credentials), trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    server.use_tls(authority.issue_cert("127.0.0.1"))
    with monkeypatch.context() as trusting, ExitStack() as stack:
        trusting.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
        location = stack.enter_context(server).new_store()
        store = open_store(location, Path())
        store.prepare()
        store.write("object", b"content")
        assert store.read("object", 1, 3) == b"ont"
        trusting.undo()
        with pytest.raises(StoreError, match="certificate"):
            open_store(location, Path()).read("object", 1, 3)


def test_a_write_may_take_longer_than_a_read(answering, monkeypatch):
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 1)
    store, asked = answering(200, delay=3)
    store.write("object", b"1")
    assert asked == ["/bucket/object"]
    with pytest.raises(StoreError, match="no answer"):
        store.read("object", 0, 1)


def test_wrong_credentials_are_not_a_missing_shard(minio, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", minio.user)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "not the password")
    with pytest.raises(StoreError, match="credentials were refused") as failure:
        open_store(f"s3:{minio.url}/bucket", Path()).read("object", 0, 1)
    assert not isinstance(failure.value, NoSuchObject)


@pytest.mark.parametrize(
    "location", ["s3://bucket", "s3:http://user:secret@host/b", "s3:http://host/b?key=secret"]
)
def test_a_malformed_location_is_not_repeated(location):
    with pytest.raises(InvalidArgument) as failure:
        open_store(location, Path())
    assert "secret" not in str(failure.value)
