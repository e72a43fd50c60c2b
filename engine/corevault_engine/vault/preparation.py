"""The costly half of a put, done before any lock is taken: reading sources and making records."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from sqlalchemy import Connection

from corevault_engine.catalog import journal, lookup, packs
from corevault_engine.descriptions import clean_label, clean_metadata
from corevault_engine.errors import Error
from corevault_engine.images import sources
from corevault_engine.images.items import Item
from corevault_engine.images.names import clean_name
from corevault_engine.recording import (
    Examined,
    Order,
    Recipe,
    examine_all,
    make_records,
    pixel_bytes,
)
from corevault_engine.records import BATCH_PIXEL_BYTES
from corevault_engine.vault.changes import Put, Situation
from corevault_engine.vault.opened import OpenVault


def situations(vault: OpenVault, connection: Connection, tags: Collection[str]) -> dict[str, Situation]:
    images, reserved = lookup.by_tags(connection, tags), journal.reserved(connection, tags)
    numbers = {image.pack for image in images.values() if image.pack}
    lost = packs.lacking(connection, numbers, vault.scheme.total - vault.scheme.needed) if numbers else ()
    return dict.fromkeys(tags, Situation(None, ())) | {
        tag: Situation(images.get(tag), reserved.get(tag, ()), tag in images and images[tag].pack in lost)
        for tag in images.keys() | reserved.keys()
    }


def prepare(vault: OpenVault, puts: Sequence[Put]) -> None:
    """Make the records that these puts need as things stand. Unchanged sources are only hashed."""
    needy, orders = _orders(vault, puts)
    _finish(vault, needy, examine_all(orders))


def begin(vault: OpenVault, puts: Sequence[Put]) -> Callable[[], None]:
    """`prepare` as far as the first call of the codec. Returns the rest, for any thread to run."""
    needy, orders = _orders(vault, puts)
    examined = examine_all(orders)
    with vault.coders:
        first = next(examined, [])
        if sum(map(pixel_bytes, first)) > 2 * BATCH_PIXEL_BYTES:  # too much to leave waiting in a queue
            _keep(needy, first)
            first.clear()
    return partial(_finish, vault, needy, chain([first], examined))


def _orders(vault: OpenVault, puts: Sequence[Put]) -> tuple[Iterator[Put], list[Order]]:
    """The puts that need a record, and an order for each."""
    contents = []
    for put in puts:
        try:
            name, source, label, metadata, label_file = put.item
            put.item = Item(
                clean_name(name), source, clean_label(label), clean_metadata(metadata), label_file
            )
            content = sources.load(source, put.size)
        except Error as error:
            put.refusal = error.without_frames()
        else:
            put.digest, put.made = sources.digest(content).hex(), None
            put.tag = vault.tag(put.dataset, put.name)
            contents.append((put, content))
    with vault.catalog.reading() as connection:
        now = situations(vault, connection, [put.tag for put, _ in contents])
    needy, orders = [], []
    for put, content in contents:
        try:
            recipe = put.decide(now[put.tag])
        except Error:
            continue  # the reserving transaction has the last word
        if isinstance(recipe, Recipe):
            needy.append(put)
            orders.append(Order(put.name, content, put.digest, recipe))
    return iter(needy), orders


def _finish(vault: OpenVault, needy: Iterator[Put], examined: Iterable[list[Examined]]) -> None:
    with vault.coders:
        for batch in examined:
            _keep(needy, batch)


def _keep(needy: Iterator[Put], batch: list[Examined]) -> None:
    for (order, _), record, put in zip(batch, make_records(batch), needy, strict=False):
        if isinstance(record, Error):
            put.refusal = record
        else:
            put.made = order.recipe, record
