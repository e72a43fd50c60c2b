"""The remote SDK over a connection that breaks."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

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


def test_a_repeated_put_reports_what_it_stored(serve, line):
    served = serve()
    shutil.rmtree(served.embedded.status().stores[0].location)
    line.cuts = [0]
    with served.connect() as vault:
        report = vault.dataset("files").put_many([("a", b"one")])
    assert (report.attachments, report.skipped, report.degraded, line.cuts) == (1, 0, True, [])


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


@pytest.mark.parametrize("failure", [httpx.ConnectError("theirs"), httpx.ReadTimeout("theirs"), KeyError()])
def test_the_error_of_a_callers_iterator_is_not_taken_for_a_broken_connection(serve, failure):
    def downloads():
        yield from (("a", b"one"), ("b", b"two"))
        raise failure

    with serve().connect() as vault:
        files = vault.dataset("files")
        with pytest.raises(type(failure)) as raised:
            files.put_many(downloads())
        assert raised.value is failure
        assert [info.name for info in files.infos(attachments=True)] == ["a", "b"]


@pytest.mark.parametrize("cuts", [[], [0]])
@pytest.mark.parametrize("contents", [(b"two", b"three", b"two"), (b"one", b"two")])
def test_the_last_file_under_a_name_wins_in_a_batch_and_in_its_retry(serve, line, cuts, contents):
    with serve().connect() as vault:
        files = vault.dataset("files")
        files.put("a", b"one")
        line.cuts = list(cuts)
        files.put_many((("a", content) for content in contents), overwrite=True)
        assert files.download("a") == b"two"


def test_a_batch_that_is_refused_while_it_is_sent(serve):
    served = serve(max_requests=1)

    def files(halfway=lambda: None):
        for number in range(24):
            if number == 12:
                halfway()
            yield str(number), bytes([number]) * (1 << 20)

    for token, error in (("cv_no", corevault.Unauthorized), (served.new_token("read"), corevault.Forbidden)):
        with served.connect(token) as vault, pytest.raises(error):
            vault.dataset("files").put_many(files())
    began, release = threading.Event(), threading.Event()
    with served.connect() as vault, served.connect() as rival, ThreadPoolExecutor(1) as pool:
        # Its request takes the only place, so the next gets 429.
        pool.submit(rival.dataset("rival").put_many, files(lambda: (began.set(), release.wait(60))))
        assert began.wait(60)
        assert vault.dataset("files").put_many(files(release.set)).attachments == 24
    assert 'status="429"' in served.request("GET", "/metrics").text
    assert [dataset.attachments for dataset in served.embedded.datasets()] == [24, 24]


def test_more_names_are_fetched_than_one_request_takes(serve):
    served = serve()
    served.embedded.dataset("files").put_many([("a", b"one"), ("b", b"two")])
    with served.connect() as vault:
        found = vault._backend.fetch(Selection("files", attachments=True), ["a", "b"] * 512)
    assert [stored.record for stored in found] == [b"one", b"two"] * 512
