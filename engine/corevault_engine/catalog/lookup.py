"""Questions about images."""

import json
from collections.abc import Collection, Sequence
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, or_, select

from corevault_engine.catalog.bulk import among
from corevault_engine.catalog.database import Catalog, state
from corevault_engine.catalog.entries import Details, Entry, Image
from corevault_engine.catalog.schema import datasets, images
from corevault_engine.errors import SnapshotExpired
from corevault_engine.limits import MAX_NAME_BYTES
from corevault_engine.results import DatasetInfo
from corevault_engine.selection import Part, Selection, Slice

Row = Sequence[Any]  # of IMAGES, for `to_image`

_c = images.c
IMAGES = select(*list(_c)[: list(_c.keys()).index("length") + 1])
LIVE = _c.removed.is_(None)
_BY_TAGS = IMAGES.add_columns(_c.tag).where(LIVE, among(_c.tag, "tags"))
_ROWS_AT_ONCE = 256  # of SQLAlchemy's objects
_LAST_SUFFIX = "\U0010ffff" * (MAX_NAME_BYTES // 4)


def to_image(row: Row) -> Image:
    number, pack, label_pack, dataset, name, version, born, label, about, start, length, *_ = row
    label, (metadata, label_file, facts) = json.loads(f"[{label},{about}]")
    details = Details(facts[0], facts[1], tuple(facts[2]), *facts[3:]) if facts else None
    entry = Entry(dataset, name, version, born, label, metadata, label_file, details, start, length)
    return Image(entry, pack, label_pack, number)


def by_tags(connection: Connection, tags: Collection[str]) -> dict[str, Image]:
    return {row[-1]: to_image(row) for row in connection.execute(_BY_TAGS, {"tags": list(tags)})}


def by_names(catalog: Catalog, selection: Selection, names: Collection[str]) -> list[Image]:
    rows = catalog.rows(_by_names(selection), names=json.dumps(list(names), ensure_ascii=False))
    if selection.snapshot is not None:
        with catalog.reading() as connection:
            check_snapshot(connection, selection)
    return list(map(to_image, rows))


@lru_cache(maxsize=64)  # building the query would cost more than running it
def _by_names(selection: Selection) -> Select[Any]:
    return IMAGES.where(among(_c.name, "names"), *_prefix_filter(selection), *_conditions(selection))


def page(connection: Connection, selection: Selection, after: str, limit: int) -> list[Image]:
    """In the order of their names."""
    # One lower bound: given two, SQLite may seek to the wrong one and scan from there.
    first = _c.name > after if after >= selection.prefix else _c.name >= selection.prefix
    query = IMAGES.where(first, *_prefix_range(selection)[1:]).order_by(_c.name).limit(limit)
    return list(map(to_image, _select(connection, selection, query)))


def in_slice(connection: Connection, selection: Selection, wanted: Slice) -> list[tuple[int, int, int, Row]]:
    """Each record's pack, start and length, with its row. In storage order."""
    query = IMAGES.where(_c.pack == wanted.part, *_prefix_filter(selection))
    query = (
        query.order_by(_c.start, _c.length, _c.row)
        .offset(wanted.start)
        .limit(max(wanted.stop - wanted.start, 0))
    )
    return [(wanted.part, row[-2], row[-1], row) for row in _select(connection, selection, query)]


def in_pack(connection: Connection, pack: int) -> list[Image]:
    """The live images whose record or newest entry is in this pack."""
    queries = (IMAGES.where(LIVE, column == pack) for column in (_c.pack, _c.label_pack))
    found = [to_image(row) for query in queries for row in connection.execute(query)]
    return sorted(found, key=lambda image: image.entry.start)


def parts(connection: Connection, selection: Selection) -> list[Part]:
    query = select(_c.pack, func.count(), func.sum(_c.length))
    query = query.where(*_conditions(selection), *_prefix_range(selection))
    rows = connection.execute(query.group_by(_c.pack).order_by(_c.pack)).all()
    check_snapshot(connection, selection)
    return [Part(pack, count, int(size)) for pack, count, size in rows]


def labels(connection: Connection, selection: Selection) -> list[str | int | None]:
    query = select(_c.label).where(*_conditions(selection), *_prefix_range(selection))
    found = connection.scalars(query.distinct()).all()
    check_snapshot(connection, selection)
    return [json.loads(label) for label in sorted(found)]


def dataset_totals(connection: Connection) -> list[DatasetInfo]:
    return [DatasetInfo(*row) for row in connection.execute(select(datasets).order_by(datasets.c.name))]


def check_snapshot(connection: Connection, selection: Selection) -> None:
    """Call this after reading, so that rows purged meanwhile do not go unnoticed."""
    if selection.snapshot is None:
        return
    now = state(connection)
    if not now.oldest_snapshot <= selection.snapshot <= now.last_commit:
        raise SnapshotExpired(
            "This reader's snapshot was erased by `corevault compact`, or is from another catalog. "
            "Start reading again, from the dataset as it is now."
        )


def _select(connection: Connection, selection: Selection, query: Select[Any]) -> list[Row]:
    parts = connection.execute(query.where(*_conditions(selection))).partitions(_ROWS_AT_ONCE)
    rows: list[Row] = [tuple(row) for part in parts for row in part]
    check_snapshot(connection, selection)
    return rows


def _prefix_range(selection: Selection) -> list[ColumnElement[bool]]:
    """The lower and upper bound, for the index of names to seek by."""
    prefix = selection.prefix
    return [_c.name >= prefix, _c.name <= prefix + _LAST_SUFFIX] if prefix else []


def _prefix_filter(selection: Selection) -> list[ColumnElement[bool]]:
    """No index fits this, so a query for a few rows is not lured into walking the whole prefix."""
    prefix = selection.prefix
    return [func.substr(_c.name, 1, len(prefix)) == prefix] if prefix else []


def _conditions(selection: Selection) -> list[ColumnElement[bool]]:
    """All but the prefix."""
    conditions = [_c.dataset == selection.dataset]
    if selection.snapshot is None:
        conditions.append(LIVE)
    else:
        conditions += [_c.added <= selection.snapshot, or_(LIVE, _c.removed > selection.snapshot)]
    if not selection.attachments:
        conditions.append(~_c.attachment)
    if selection.min_score is not None:
        conditions.append(_c.score >= selection.min_score)
    if selection.max_score is not None:
        conditions.append(_c.score <= selection.max_score)
    return conditions
