"""What a catalog must do, the same on SQLite and PostgreSQL."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import event, func, literal_column, select

from corevault_engine.catalog import journal, lookup, merging, packs, schema
from corevault_engine.catalog.database import Catalog, set_state, state
from corevault_engine.catalog.entries import Details, Entry, Manifest, Tombstone, name_tag
from corevault_engine.errors import Conflict, NewerFormat, NotFound, SnapshotExpired, Unavailable
from corevault_engine.results import DatasetInfo
from corevault_engine.selection import Selection, Slice
from tests.servers import free_port

VAULT = "0" * 32
ALL = Selection("d")


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "catalog.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def catalog(location):
    with closing(Catalog(location)) as catalog:
        catalog.create(VAULT, "key")
        with catalog.writing() as connection:
            set_state(connection, complete=True)
        yield catalog


def record(name, version, label=None, metadata=None):
    details = Details("exact", "png", (1, 2), "uint8", 1, None, None, 100, f"digest {version}", False, None)
    return Entry("d", name, version, version, label, metadata or {}, None, details, 16, 10)


def relabelling(entry, version, label):
    return entry._replace(version=version, label=label, details=None, start=0, length=0)


def deletion(name, version):
    return Tombstone(name_tag(VAULT, "d", name), version)


def add(connection, *items, bury=True):
    entries = [item for item in items if isinstance(item, Entry)]
    manifest = Manifest(entries, [item for item in items if isinstance(item, Tombstone)])
    pack, _ = journal.reserve(connection, {}, 60)
    assert journal.adopt(connection, pack, manifest, 0, bury=bury)
    return pack


def entries(connection, selection=ALL, after=""):
    return [image.entry for image in lookup.page(connection, selection, after, 1000)]


def test_a_catalog_knows_its_vault_and_its_schema(catalog):
    catalog.check(VAULT)
    with pytest.raises(Conflict, match="another vault"):
        catalog.check("1" * 32)
    with pytest.raises(Conflict, match="already belongs"):
        catalog.create(VAULT, "key")
    with catalog.writing() as connection:
        set_state(connection, schema_version=schema.SCHEMA_VERSION + 1)
    for call in (lambda: catalog.check(VAULT), lambda: catalog.create(VAULT, "key")):
        with pytest.raises(NewerFormat, match=f"schema version {schema.SCHEMA_VERSION + 1}"):
            call()


def test_an_unfinished_catalog_is_not_opened_and_can_be_started_again(location):
    with closing(Catalog(location)) as catalog:
        for _ in range(2):
            with pytest.raises(NotFound):
                catalog.check(VAULT)
            catalog.create(VAULT, "key")
            with catalog.writing() as connection:
                assert not entries(connection)
                add(connection, record("a", 1))


def test_a_server_that_is_down_is_unavailable():
    with pytest.raises(Unavailable, match="catalog cannot be used"):
        Catalog(f"postgresql://nobody@127.0.0.1:{free_port()}/none").check(VAULT)


def test_a_failed_transaction_changes_nothing(catalog):
    with pytest.raises(ZeroDivisionError), catalog.writing() as connection:
        add(connection, record("a", 1)).number / 0
    with catalog.reading() as connection:
        assert (entries(connection), state(connection).last_commit, packs.totals(connection)) == ([], 0, [])


def test_writers_take_turns(catalog, location):
    def count(_):
        with closing(Catalog(location)) as own:
            for _ in range(15):
                with own.writing() as connection:
                    set_state(connection, last_commit=state(connection).last_commit + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    with catalog.reading() as connection:
        assert state(connection).last_commit == 60


def test_names_sort_by_code_point_and_values_keep_their_types(catalog):
    names = ["A", "a", "a b", "a%", "a/b", "a_", "aé", "a\uffff", "a😀", "b'; --"]
    labels = itertools.cycle([3, "3", None, "\0", -(2**63) + 1])
    made = [record(name, 2**61, next(labels), {"é\0": [0.1, 2**70]}) for name in names]
    with catalog.writing() as connection:
        pack = add(connection, *made[::-1])
    with catalog.reading() as connection:
        assert entries(connection) == made
        assert entries(connection, Selection("d", "a"), after="a_") == made[6:9]
        assert entries(connection, Selection("d", "a%")) == made[3:4]
        for prefix in ("a", "a%", "aé", "a😀"):
            selection, inside = Selection("d", prefix), {name for name in names if name.startswith(prefix)}
            assert lookup.parts(connection, selection)[0].images == len(inside)
            places = lookup.in_slice(connection, selection, Slice(pack.number, 0, 99))
            sliced = [lookup.to_image(row) for *_, row in places]
            for found in (sliced, lookup.by_names(catalog, selection, names)):
                assert {image.entry.name for image in found} == inside
        assert set(lookup.labels(connection, ALL)) == {entry.label for entry in made}


FIRST, SECOND = record("a", 1, "first", {"of": 1}), record("a", 3, "second", {"of": 3})
HISTORIES = {
    "overwritten": ([FIRST, relabelling(FIRST, 2, "x"), SECOND], [SECOND]),
    "relabelled": (
        [FIRST, SECOND, relabelling(SECOND, 4, "x"), relabelling(SECOND, 5, "y")],
        [SECOND._replace(version=5, label="y")],
    ),
    "deleted": ([FIRST, relabelling(FIRST, 2, "x"), SECOND, deletion("a", 4)], []),
    "reborn": ([FIRST, deletion("a", 2), SECOND], [SECOND]),
    "failed deletion": (
        [FIRST, deletion("a", 2), relabelling(FIRST, 3, "x")],
        [FIRST._replace(version=3, label="x")],
    ),
    "failed overwrite": (
        [FIRST, SECOND, relabelling(FIRST, 4, "x"), FIRST._replace(version=4, label="x")],
        [SECOND._replace(version=4, label="x")],
    ),
}


def test_the_highest_version_wins_in_any_order(catalog):
    for history, expected in HISTORIES.values():
        for order in itertools.permutations(history):
            with catalog.reading() as connection:  # and so never committed
                for item in order:
                    add(connection, item, bury=False)
                merging.bury(connection, state(connection).last_commit)
                assert entries(connection) == expected, order
                assert lookup.dataset_totals(connection) == [
                    DatasetInfo("d", 1, 0, 100, 10) for _ in expected
                ]


def test_a_commit_fails_once_its_pack_has_expired_been_aborted_or_lost_its_key(catalog):
    manifest = Manifest([FIRST], [])
    with catalog.writing() as connection:
        expired, aborted, rekeyed = (journal.reserve(connection, {}, seconds)[0] for seconds in (-1, 60, 60))
        assert journal.abort(connection, aborted)
        assert not journal.commit(connection, expired, manifest, 0)
        assert not journal.commit(connection, aborted, manifest, 0)
        set_state(connection, key_id="new")
        assert not journal.commit(connection, rekeyed, manifest, 0)
        assert not entries(connection)
        assert journal.adopt(connection, expired, manifest, 1 << 31)
        assert journal.commit(connection, expired, manifest, 0)
        assert not journal.abort(connection, expired)
        assert packs.by_number(connection, expired.number).missing == 1 << 31


def test_only_copies_and_writes_of_deleted_names_may_hold_deleted_bytes(catalog):
    with catalog.writing() as connection:
        copy, _ = journal.reserve(connection, {}, 60)
        (doomed, version), _ = (
            journal.reserve(connection, {deletion(name, 0).tag: journal.Claim("digest")}, 60) for name in "ab"
        )
        add(connection, deletion("a", version + 1), deletion("b", version))
        assert journal.may_hold_deleted(connection) == {copy.number, doomed.number}


def test_a_snapshot_stands_until_it_is_purged(catalog):
    with catalog.writing() as connection:
        first = add(connection, FIRST)
        snapshot = Selection("d", snapshot=state(connection).last_commit)
        assert packs.retire_unused(connection, [first.number]) == 0
        add(connection, SECOND, record("b", 3))
        assert packs.retire_unused(connection, [first.number]) == 1
        packs.purge_history(connection, 0)
        assert entries(connection, snapshot) == [FIRST]
        assert lookup.parts(connection, snapshot) == [(first.number, 1, 10)]
        packs.purge_history(connection, float("inf"))
        with pytest.raises(SnapshotExpired):
            lookup.in_slice(connection, snapshot, Slice(first.number, 0, 1))


def test_scrubbing_takes_purged_names_out_of_the_tables_files(catalog, location):
    def files():
        if not isinstance(location, str):
            return b"".join(file.read_bytes() for file in location.parent.iterdir())
        with catalog.reading() as connection:
            query = (
                "SELECT pg_read_binary_file(pg_relation_filepath(oid)) FROM pg_class "
                "WHERE relnamespace = 'public'::regnamespace"
            )
            return b"".join(connection.exec_driver_sql(query).scalars())

    with catalog.writing() as connection:
        add(
            connection,
            *(record(f"{number}-{kind}", 1) for number in range(500) for kind in ("secret", "kept")),
        )
    assert catalog.scrub()  # which also makes PostgreSQL write its files
    assert b"secret" in files()
    with catalog.writing() as connection:
        add(connection, *(deletion(f"{number}-secret", 2) for number in range(500)))
        packs.purge_history(connection, float("inf"))
    assert catalog.scrub()
    assert b"kept" in files()
    assert b"secret" not in files()


@pytest.mark.parametrize("location", ["sqlite"], indirect=True)
@pytest.mark.parametrize("prefix", ["", "a"])
@pytest.mark.parametrize("snapshot", [None, 0])
def test_frequent_questions_seek_to_their_rows(catalog, prefix, snapshot):
    selection = Selection("d", prefix, snapshot)
    questions = [
        (lambda _: lookup.by_names(catalog, selection, ["a", "b"]), "name=?"),
        (lambda c: lookup.page(c, selection, "a", 10), "name>?"),
        (lambda c: lookup.in_slice(c, selection, Slice(1, 0, 10)), "pack=?"),
        (lambda c: lookup.by_tags(c, ["tag"]), "tag=?"),
        (lambda c: lookup.in_pack(c, 1), "pack=?"),
        (lambda c: packs.references(c, [1]), "pack=?"),
        (lambda c: merging.bury(c, 1, ["tag"]), "tag=?"),
    ]
    run = []
    event.listen(catalog._engine, "checkout", lambda driver, *_: driver.set_trace_callback(run.append))
    for ask, seek in questions:
        run.clear()
        with catalog.reading() as connection:
            ask(connection)
            plans = [connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}").all() for sql in run[:]]
        steps = [step[-1] for plan in plans for step in plan if re.match(r"\w+ images", step[-1])]
        assert steps
        assert all(step.startswith("SEARCH") and seek in step for step in steps), steps


def test_a_connection_that_dies_in_a_query_gives_one_clear_error(postgres, caplog):
    with closing(Catalog(postgres.new_database())) as catalog:
        with pytest.raises(Unavailable):
            catalog.rows(select(func.pg_terminate_backend(func.pg_backend_pid())))
        assert catalog.rows(select(literal_column("1"))) == [(1,)]
    assert not caplog.records
