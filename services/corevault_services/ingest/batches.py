"""Storing a batch whose request may break off, or be a repeat."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

from sqlalchemy import Connection

from corevault_engine.errors import BadInput
from corevault_engine.images.items import Item, Refusal
from corevault_engine.results import WriteResult
from corevault_engine.settings import PutOptions
from corevault_engine.vault import ingest
from corevault_engine.vault.changes import Permit
from corevault_services.callers import Caller


def store(
    caller: Caller, items: Iterable[Item], options: PutOptions, permit: Permit
) -> Iterator[WriteResult | Refusal]:
    """If `items` raises, no more packs are begun, and those under way are reported before the error."""
    failures: list[Exception] = []

    def until_it_fails() -> Iterator[Item]:
        try:
            yield from items
        except Exception as error:
            failures.append(error)

    def check(connection: Connection) -> None:
        if failures:
            raise BadInput("The batch broke off.")
        caller.confirm(connection)

    def put(some: Iterable[Item], request: bytes) -> Iterator[WriteResult | Refusal]:
        checked = replace(permit, request=request, check=check)
        return ingest.put_many(caller.vault, caller.dataset, some, options, checked)

    rest = until_it_fails()
    repeated: list[Item] = []
    yield from put(_until_a_name_repeats(rest, repeated) if options.overwrite else rest, permit.request)
    if repeated:  # under the key, a name's last file could be taken for a retry of an earlier one
        yield from put(chain(repeated, rest), b"")
    if failures:
        raise failures.pop()


def _until_a_name_repeats(items: Iterator[Item], repeated: list[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if item.name in seen:
            repeated.append(item)
            return
        seen.add(item.name)
        yield item
