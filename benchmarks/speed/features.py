"""The other features, once through each interface that has them."""

import statistics
import struct

from benchmarks.speed.interfaces import CLI
from benchmarks.speed.measuring import Goal, names_in, new_copy, seconds
from corevault.cli.terminal import show_table
from corevault_engine.catalog import packs


def features(interfaces, folder, model):
    names, copies = names_in(folder), {interface: new_copy() for interface in interfaces.values()}
    for interface, copy in copies.items():
        interface.put(copy, folder)

    def row(title, method, *arguments, on=copies.get, before=lambda _: None, **options):
        def cell(interface):
            if not hasattr(interface, method):
                return ""
            before(interface)
            return f"{seconds(getattr(interface, method), on(interface), *arguments, **options):.3f}"

        return title, *map(cell, interfaces.values())

    def put_row(title, method="put", **options):
        return row(title, method, folder, on=lambda _: new_copy(), **options)

    def upkeep_row(operation, title=None, **options):
        return row(title or operation, "upkeep", on=lambda _: operation, **options)

    def delete_another(interface):
        interface.delete(copies[interface], names[1])

    rows = [
        put_row("put, exact", exact=True),
        put_row("put, as HT", format="ht"),
        put_row("put, screened", screen=True),
        put_row("put, a request each", "put_singly"),
        row("put again, unchanged", "put", folder),
        row("export as files", "export", gives=len(names)),
        row("list", "names", gives=len(names)),
        *([row("classify", "classify", model, gives=len(names))] if model else []),
        row("relabel one", "relabel", names[0]),
        row("delete one", "delete", names[0]),
        *map(upkeep_row, ("status", "verify", "repair", "audit")),
    ]
    next(iter(interfaces.values())).upkeep("compact", now=True)  # or the first would do the others' work
    rows.append(upkeep_row("compact", "compact --now, after a deletion", before=delete_another, now=True))
    show_table(("seconds", *interfaces), rows)


def start_up(interfaces):
    def took(command):
        return statistics.median(seconds(interfaces[CLI].run, command) for _ in range(7))

    return [
        Goal("corevault --help, s", took("--help"), at_most=0.3),
        Goal("corevault ls, s", took("ls"), at_most=0.8),
    ]


def stored_bytes(vault, folder, title):
    """Of one copy, in a vault that was empty."""
    vault.dataset(new_copy()).put_folder(folder)
    vault.compact(now=True)
    engine = vault._engine
    with engine.catalog.reading() as connection:
        live = packs.in_states(connection, packs.State.LIVE)
    packed = sum(sum(struct.unpack("<QQ", engine.shards.read(row.pack, 0, 16))) for row in live)
    listed = sum(found.size for store in engine.stores.stores for found in store.list())
    return [Goal(f"{title}: bytes in the stores, over records and manifests", listed / packed, at_most=1.75)]
