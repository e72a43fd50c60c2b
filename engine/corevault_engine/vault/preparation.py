"""The costly half of a put, done before any lock is taken: reading sources and making records."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from sqlalchemy import Connection

from corevault_engine.catalog import journal, lookup, packs
from corevault_engine.descriptions import clean_label, clean_metadata
from corevault_engine.errors import Error
from corevault_engine.images import sources
from corevault_engine.images.names import clean_name
from corevault_engine.records import Order, Recipe, make_records
from corevault_engine.vault.changes import Put, Situation
from corevault_engine.vault.opened import OpenVault


def situations(vault: OpenVault, connection: Connection, tags: Collection[str]) -> dict[str, Situation]:
    images, reserved = lookup.by_tags(connection, tags), journal.reserved(connection, tags)
    numbers = {image.pack for image in images.values() if image.pack}
    lost = packs.lacking(connection, numbers, vault.scheme.total - vault.scheme.needed) if numbers else ()
    return {
        tag: Situation(images.get(tag), reserved.get(tag, ()), tag in images and images[tag].pack in lost)
        for tag in tags
    }


def prepare(vault: OpenVault, puts: Sequence[Put]) -> None:
    """Make the records that these puts need as things stand. Unchanged sources are only hashed."""
    contents = []
    for put in puts:
        try:
            item = put.item
            name, label, metadata = (
                clean_name(item.name),
                clean_label(item.label),
                clean_metadata(item.metadata),
            )
            put.item = replace(item, name=name, label=label, metadata=metadata)
            content = sources.load(item.source)
        except Error as error:
            put.refusal = error
        else:
            put.digest, put.made = sources.digest(content).hex(), None
            contents.append((put, vault.tag(put.dataset, name), content))
    with vault.catalog.reading() as connection:
        now = situations(vault, connection, [tag for _, tag, _ in contents])
    orders = []
    for put, tag, content in contents:
        try:
            recipe = put.decide(now[tag])
        except Error:
            continue  # the reserving transaction has the last word
        if isinstance(recipe, Recipe):
            orders.append((put, Order(put.name, content, put.digest, recipe)))
    with vault.coders:
        records = list(make_records([order for _, order in orders]))
    for (put, order), record in zip(orders, records, strict=True):
        if isinstance(record, Error):
            put.refusal = record
        else:
            put.made = order.recipe, record
