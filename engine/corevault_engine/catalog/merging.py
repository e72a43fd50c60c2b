"""How a manifest changes the catalog: the highest version wins, in whatever order manifests arrive.

A commit, a compaction and `recover` all go through here, which is why they agree.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from operator import itemgetter

from pydantic_core import to_json
from sqlalchemy import Connection, or_, select

from corevault_engine.catalog import bulk, lookup
from corevault_engine.catalog.entries import Image, Manifest, Tombstone, name_tag
from corevault_engine.catalog.schema import datasets, images, tombstones

_BATCH = 4096
_TOMBSTONES = select(tombstones.c.tag).where(bulk.among(tombstones.c.tag, "tags"))


def merge(connection: Connection, vault_id: str, pack: int, manifest: Manifest, commit: int) -> list[str]:
    """Apply a pack's manifest, and return the tags that `bury` must then look at."""
    _add_tombstones(connection, pack, manifest.tombstones)
    # Sorted, so that neighbouring names reach the index together.
    entries = sorted(manifest.entries, key=itemgetter(0, 1))
    offered = {name_tag(vault_id, entry.dataset, entry.name): entry for entry in entries}
    current = lookup.by_tags(connection, offered)
    changed = {}
    for tag, entry in offered.items():
        image = Image(entry, pack, None) if entry.details else Image(entry, None, pack)
        if old := current.get(tag):
            image = _newest(old, image)
        if image is not old:
            changed[tag] = image
    _remove(connection, [current[tag] for tag in changed if tag in current], commit)
    if changed:
        bulk.insert(connection, images, [_row(tag, image, commit) for tag, image in changed.items()])
        _count(connection, list(changed.values()), 1)
    deleted = connection.scalars(_TOMBSTONES, {"tags": list(changed)})
    unrecorded = (tag for tag, image in changed.items() if not image.pack)
    return [*deleted, *unrecorded, *(tombstone.tag for tombstone in manifest.tombstones)]


def bury(connection: Connection, commit: int, tags: Collection[str] | None = None) -> None:
    """Remove the images, of those tags or of all, that have a later tombstone or no record."""
    query = lookup.IMAGES.where(lookup.LIVE, or_(_DELETED, images.c.pack.is_(None)))
    if tags is not None:
        rows = connection.execute(query.where(bulk.among(images.c.tag, "tags")), {"tags": list(tags)})
        _remove(connection, list(map(lookup.to_image, rows)), commit)
        return
    query, last = query.order_by(images.c.row).limit(_BATCH), 0
    while found := list(map(lookup.to_image, connection.execute(query.where(images.c.row > last)))):
        _remove(connection, found, commit)
        last = found[-1].row


def without_record(connection: Connection) -> list[Image]:
    """Images that a relabelling proves to exist, though their record was not found."""
    query = lookup.IMAGES.where(lookup.LIVE, images.c.pack.is_(None), ~_DELETED)
    return list(map(lookup.to_image, connection.execute(query)))


_DELETED = (
    select(tombstones.c.tag)
    .where(tombstones.c.tag == images.c.tag, tombstones.c.version > images.c.version)
    .exists()
)


def _newest(old: Image, new: Image) -> Image:
    """The newest label with the newest record. Ties go to `new`, which is how compaction moves a record."""

    def record_rank(image: Image) -> tuple[int, bool, int]:
        # A copy that holds the newest label is worth more, unless another pack holds that anyway.
        return image.entry.born, image.pack is not None, 0 if old.label_pack else image.entry.version

    labelled = new if new.entry.version >= old.entry.version else old
    recorded = new if record_rank(new) >= record_rank(old) else old
    if labelled is recorded:
        return labelled
    record = recorded.entry
    entry = record._replace(version=labelled.entry.version, label=labelled.entry.label)
    # A relabelling of an older record has that record's metadata, which a later write has replaced.
    if labelled.entry.born == record.born:
        entry = entry._replace(metadata=labelled.entry.metadata, label_file=labelled.entry.label_file)
    return Image(entry, recorded.pack, labelled.label_pack or labelled.pack)


def _add_tombstones(connection: Connection, pack: int, offered: Sequence[Tombstone]) -> None:
    if not offered:
        return
    query = select(tombstones.c.tag, tombstones.c.version).where(tombstones.c.tag.in_(dict(offered)))
    known = {tag: version for tag, version in connection.execute(query)}  # noqa: C416
    newer = {tag: version for tag, version in offered if version >= known.get(tag, 0)}
    if newer:
        connection.execute(tombstones.delete().where(tombstones.c.tag.in_(newer)))
        rows = [{"tag": tag, "version": version, "pack": pack} for tag, version in newer.items()]
        connection.execute(tombstones.insert(), rows)


def _row(tag: str, image: Image, commit: int) -> tuple[object, ...]:
    """In the order of the table's columns."""
    (dataset, name, version, born, label, metadata, label_file, details, start, length), *packs, _ = image
    texts = to_json(label).decode(), to_json((metadata, label_file, details and tuple(details))).decode()
    is_attachment, score = (details.kind == "attachment", details.score) if details else (False, None)
    return (
        *packs,
        dataset,
        name,
        version,
        born,
        *texts,
        start,
        length,
        tag,
        is_attachment,
        score,
        commit,
        None,
    )


def _remove(connection: Connection, gone: Sequence[Image], commit: int) -> None:
    if gone:
        rows = [image.row for image in gone]
        connection.execute(images.update().where(images.c.row.in_(rows)).values(removed=commit))
        _count(connection, gone, -1)


def _count(connection: Connection, counted: Sequence[Image], sign: int) -> None:
    by_dataset = defaultdict(list)
    for image in counted:
        if details := image.entry.details:
            by_dataset[image.entry.dataset].append(
                (details.kind == "attachment", details.source_size, image.entry.length)
            )
    for name, rows in by_dataset.items():
        attachments, source_bytes, record_bytes = (sign * sum(column) for column in zip(*rows, strict=True))
        change = {
            "images": sign * len(rows) - attachments,
            "attachments": attachments,
            "source_bytes": source_bytes,
            "record_bytes": record_bytes,
        }
        totals = {column: datasets.c[column] + amount for column, amount in change.items()}
        if not connection.execute(datasets.update().where(datasets.c.name == name).values(totals)).rowcount:
            connection.execute(datasets.insert().values(name=name, **change))
    if sign < 0:
        connection.execute(datasets.delete().where(datasets.c.images + datasets.c.attachments == 0))
