"""What a writer is told of its writes."""

from collections.abc import Iterable
from dataclasses import replace

from fastapi import Response

from corevault_engine import wire
from corevault_engine.errors import Unauthorized
from corevault_engine.images.items import Refusal
from corevault_engine.results import WriteResult
from corevault_services.callers import Caller
from corevault_services.streaming import file_response

_ACTIONS = {"stored": "write", "skipped": "write", "relabelled": "relabel", "deleted": "delete"}


def told(caller: Caller, result: WriteResult) -> WriteResult:
    """Log the write, and keep from a token that cannot read whatever the name held before."""
    caller.log(_ACTIONS[result.outcome], [result.name])
    if caller.token.has("read"):
        return result
    if result.outcome == "stored":
        return _without_description(result)
    return WriteResult(
        result.name, "stored" if result.outcome == "skipped" else result.outcome, None, result.degraded
    )


class BatchAnswer:
    """A `wire.BatchResult`, kept as JSON while it grows: the objects would take several times the memory."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._written, self._refused = caller, bytearray(), bytearray()

    def add(self, result: WriteResult | Refusal) -> None:
        if isinstance(result, WriteResult):
            # The caller has the metadata, and all of it together could be large.
            self._written += b"," + wire.dump(_without_description(told(self._caller, result)))
        elif isinstance(result.error, Unauthorized):
            raise result.error
        else:
            problem = self._caller.service.redact.problem(result.error)
            self._refused += b"," + wire.dump(wire.Refused(result.name, problem))

    def ending_with(self, results: Iterable[WriteResult | Refusal]) -> Response:
        for result in results:
            self.add(result)
        del self._written[:1], self._refused[:1]
        body = b"".join([b'{"written":[', self._written, b'],"refused":[', self._refused, b"]}"])
        return file_response(body, {}, "application/json")


def _without_description(result: WriteResult) -> WriteResult:
    info = result.info
    if not info or (info.label, info.metadata, info.label_file) == (None, {}, None):
        return result
    return replace(result, info=replace(info, label=None, metadata={}, label_file=None))
