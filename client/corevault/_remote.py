"""A vault behind its services. Records arrive coded, and are decoded on this machine."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import IO, Any
from urllib.parse import quote

from corevault._http import Http, Interrupted, Retries
from corevault_engine import wire
from corevault_engine.access import NewToken, TokenInfo
from corevault_engine.audit.report import AuditReport
from corevault_engine.chunks import as_file
from corevault_engine.errors import NotFound
from corevault_engine.images.items import Item, Label, Refusal
from corevault_engine.parallel import batches
from corevault_engine.results import (
    CompactReport,
    DatasetInfo,
    HealthReport,
    ImageInfo,
    Status,
    Stored,
    WriteResult,
)
from corevault_engine.selection import Plan, Selection, Slice
from corevault_engine.settings import PutOptions

SLICES_PER_REQUEST = 256

_UPLOADING = {"Content-Type": wire.UPLOADS}


class RemoteBackend:
    def __init__(self, url: str, token: str | None) -> None:
        self.http = Http(url, token)
        self.location = self.http.url

    def put(self, dataset: str, item: Item, options: PutOptions) -> WriteResult:
        from corevault._uploads import frame

        body, path = frame(item), _image(dataset, item.name)
        headers = _UPLOADING | {"Content-Length": str(sum(map(len, body)))}
        return self.http.call(
            WriteResult, "PUT", path, query=_query(options), body=lambda: body, headers=headers
        )

    def put_many(
        self, dataset: str, items: Iterable[Item], options: PutOptions
    ) -> Iterator[WriteResult | Refusal]:
        rest = iter(items)
        for first in rest:
            yield from self._put_batch(dataset, first, rest, options)

    def _put_batch(
        self, dataset: str, first: Item, rest: Iterator[Item], options: PutOptions
    ) -> Iterator[WriteResult | Refusal]:
        from corevault._uploads import Batch

        batch, path = Batch(first, rest), dataset_path(dataset, "images")
        result = self.http.call(
            wire.BatchResult, "POST", path, query=_query(options), body=batch.body, headers=_UPLOADING
        )
        yield from batch.unreadable
        yield from _results(result)
        if batch.failure:
            raise batch.failure

    def relabel(self, dataset: str, name: str, label: Label) -> WriteResult:
        return self.http.call(WriteResult, "PATCH", _image(dataset, name), json={"label": label})

    def delete(self, dataset: str, name: str) -> WriteResult:
        return self.http.call(WriteResult, "DELETE", _image(dataset, name))

    def delete_many(self, dataset: str, names: Iterable[str]) -> Iterator[WriteResult | Refusal]:
        for group in batches(names, lambda _: 0, 1, wire.MAX_LISTED):
            path = dataset_path(dataset, "deletions")
            yield from _results(self.http.call(wire.BatchResult, "POST", path, json={"names": group}))

    def delete_all(self, dataset: str) -> int:
        # A repeat would also delete what others have put meanwhile.
        path, query = dataset_path(dataset), {"all": True}
        return self.http.call(wire.Deleted, "DELETE", path, query=query, slow=True, repeatable=False).deleted

    def info(self, selection: Selection, name: str) -> ImageInfo:
        query = {"snapshot": selection.snapshot}
        return self.http.call(ImageInfo, "GET", _image(selection.dataset, name), query=query)

    def page(self, selection: Selection, after: str, limit: int) -> list[ImageInfo]:
        query = _choice(selection) | {"after": after, "limit": limit}
        return self.http.call(wire.Page, "GET", dataset_path(selection.dataset, "images"), query=query).images

    def labels(self, selection: Selection) -> list[Label]:
        return self.http.call(
            list[Label], "GET", dataset_path(selection.dataset, "labels"), query=_choice(selection)
        )

    def plan(self, selection: Selection) -> Plan:
        return self.http.call(Plan, "GET", dataset_path(selection.dataset, "plan"), query=_choice(selection))

    def fetch(self, selection: Selection, names: Sequence[str]) -> list[Stored]:
        groups = batches(names, lambda _: 0, 1, wire.MAX_LISTED)
        return [
            stored for group in groups for stored in self._records(selection, partial(_names_after, group))
        ]

    def stream(self, selection: Selection, slices: Iterable[Slice]) -> Iterator[Stored]:
        for group in batches(slices, lambda _: 0, 1, SLICES_PER_REQUEST):
            yield from self._records(selection, partial(_slices_after, group))

    def _records(
        self, selection: Selection, wanted_after: Callable[[int], dict[str, Any]]
    ) -> Iterator[Stored]:
        """A stream that breaks is taken up where it stopped, by whichever replica answers."""
        path, retries, done = dataset_path(selection.dataset, "records"), Retries(self.location), 0
        while True:
            try:
                with self.http.open("POST", path, json=_choice(selection) | wanted_after(done)) as response:
                    for stored in self._frames(as_file(response.iter_bytes())):
                        yield stored
                        done += 1
                        retries.reset()
                return
            except Interrupted as interruption:
                retries.pause(interruption)

    def _frames(self, body: IO[bytes]) -> Iterator[Stored]:
        while (line := body.readline()).endswith(b"\n"):
            frame = self.http.parse(wire.Download, line)
            if frame.problem:
                raise frame.problem.error()
            if frame.done:
                body.read()  # to its end, so that the connection can be used again
                return
            for info in frame.images:
                if len(record := body.read(info.size)) < info.size:
                    break
                yield Stored(info, record)
        raise Interrupted("the stream ended early")

    def datasets(self) -> list[DatasetInfo]:
        return self.http.call(list[DatasetInfo], "GET", "/v1/datasets")

    def status(self) -> Status:
        return self.http.call(Status, "GET", "/v1/status")

    def verify(self, quick: bool, advance: Callable[[int], None]) -> HealthReport:
        return self.http.call(HealthReport, "POST", "/v1/verify", query={"quick": quick}, slow=True)

    def repair(self, quick: bool, advance: Callable[[int], None]) -> HealthReport:
        return self.http.call(HealthReport, "POST", "/v1/repair", query={"quick": quick}, slow=True)

    def compact(self, now: bool, advance: Callable[[int], None]) -> CompactReport:
        return self.http.call(CompactReport, "POST", "/v1/compact", query={"now": now}, slow=True)

    def audit(self, cores: bool) -> AuditReport:
        return self.http.call(AuditReport, "POST", "/v1/audits", query={"cores": cores}, slow=True)

    def create_token(
        self, scopes: Sequence[str], datasets: Sequence[str], seconds: float | None, name: str
    ) -> NewToken:
        asked = {"scopes": scopes, "datasets": datasets, "expires_in": seconds, "name": name}
        return self.http.call(NewToken, "POST", "/v1/tokens", json=asked, repeatable=False)

    def tokens(self) -> list[TokenInfo]:
        return self.http.call(list[TokenInfo], "GET", "/v1/tokens")

    def revoke_token(self, token_id: str) -> TokenInfo:
        if not token_id.isalnum():  # so that a token given by mistake stays out of URLs
            raise NotFound("There is no token with that id. `corevault token list` shows the ids.")
        return self.http.call(TokenInfo, "DELETE", f"/v1/tokens/{quote(token_id)}")

    def close(self) -> None:
        self.http.close()


def dataset_path(dataset: str, *rest: str) -> str:
    return quote("/".join(("/v1/datasets", dataset, *rest)))


def _image(dataset: str, name: str) -> str:
    return dataset_path(dataset, "images", name)


def _query(options: PutOptions) -> dict[str, Any]:
    query = asdict(options)
    return query | {"exact_globs": None, "exact_glob": list(options.exact_globs), "psnr": float(options.psnr)}


def _choice(selection: Selection) -> dict[str, Any]:
    return {name: value for name, value in asdict(selection).items() if name != "dataset"}


def _results(batch: wire.BatchResult) -> Iterator[WriteResult | Refusal]:
    yield from batch.written
    yield from (Refusal(refused.name, refused.problem.error()) for refused in batch.refused)


def _names_after(names: Sequence[str], done: int) -> dict[str, Any]:
    return {"names": names[done:]}


def _slices_after(slices: Sequence[Slice], done: int) -> dict[str, Any]:
    rest = deque(slices)
    while rest and done >= rest[0].stop - rest[0].start:
        done -= rest[0].stop - rest[0].start
        rest.popleft()
    if rest:
        rest[0] = rest[0]._replace(start=rest[0].start + done)
    return {"slices": [list(map(int, wanted)) for wanted in rest]}
