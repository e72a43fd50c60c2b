"""The remote SDK over a connection that breaks."""

import httpx
import pytest

import corevault
from corevault_engine.selection import Selection, Slice
from tests.servers import free_port


class Cutting(httpx.HTTPTransport):
    """The service does all that it is asked, but the next responses break off after so many bytes."""

    def __init__(self):
        super().__init__()
        self.cuts = []

    def handle_request(self, request):
        response = super().handle_request(request)
        if not self.cuts:
            return response
        kept = response.read()[: self.cuts.pop(0)]

        def body():
            yield kept
            raise httpx.ReadError("connection reset")

        return httpx.Response(response.status_code, content=body())


@pytest.fixture
def line(monkeypatch):
    transport, client = Cutting(), httpx.Client
    monkeypatch.setattr(httpx, "Client", lambda **options: client(transport=transport, **options))
    return transport


def test_a_write_whose_answer_is_lost_is_made_once(serve, line):
    served = serve()
    with served.connect(served.new_token("write", "delete")) as vault:
        files = vault.dataset("files")
        for write in (
            lambda: files.put("a", b"one"),
            lambda: files.put_many((name, b"two") for name in "bc"),
            lambda: files.delete("b"),
        ):
            line.cuts = [0, 5]
            assert not getattr(write(), "refused", None)
            assert not line.cuts
    assert served.embedded.status().packs == 3
    assert [info.name for info in served.embedded.dataset("files").infos(attachments=True)] == ["a", "c"]


def test_a_stream_that_breaks_goes_on_where_it_stopped(serve, line):
    served = serve()
    for pack in range(3):
        served.embedded.dataset("files").put_many(
            (f"{pack}/{n}", f"{pack}/{n}".encode() * 50_000) for n in range(4)
        )
    with served.connect() as vault:
        plan = vault._backend.plan(Selection("files", attachments=True))
        slices = [*plan.slices()[1:], Slice(plan.parts[0].id, 1, 3)]
        line.cuts = [10, 200_000, 700_000, 160_000]
        got = list(vault._backend.stream(plan.selection, slices))
    assert not line.cuts
    assert got == list(served.embedded._backend.stream(plan.selection, slices))
    assert len(got) == 10


def test_no_service_and_no_token(serve, monkeypatch):
    monkeypatch.setattr("corevault._http.ATTEMPTS", 2)
    with pytest.raises(corevault.Unavailable, match="Is `corevault serve` running"):
        corevault.connect(f"http://127.0.0.1:{free_port()}").datasets()
    with corevault.connect(serve().url) as vault:
        with pytest.raises(corevault.Unauthorized, match="COREVAULT_TOKEN"):
            vault.datasets()
        with pytest.raises(corevault.InvalidArgument, match="folder, not its URL"):
            vault.rotate_key()
