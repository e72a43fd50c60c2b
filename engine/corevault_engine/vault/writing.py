"""Puts, relabellings and deletions: reserve, write the shards, commit, and only then acknowledge."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cache

from sqlalchemy import Connection

from corevault_engine.catalog import journal, packs
from corevault_engine.catalog.entries import Entry, Image, Pack, Tombstone
from corevault_engine.errors import Error, Unavailable
from corevault_engine.recording import Recipe
from corevault_engine.results import WriteResult
from corevault_engine.vault import committing
from corevault_engine.vault.changes import Change, Decision, Permit, Put
from corevault_engine.vault.opened import OpenVault
from corevault_engine.vault.packing import described_size
from corevault_engine.vault.preparation import prepare, situations
from corevault_engine.vault.reading import to_info

ATTEMPTS = 5

Result = WriteResult | Error


def write(vault: OpenVault, changes: Sequence[Change]) -> list[Result]:
    """Up to a pack's worth of changes, as if made in order. A change that is refused gives its error."""
    results: dict[int, Result] = {}
    rounds: list[dict[str, int]] = []  # a pack holds each name once
    seen: dict[str, int] = {}
    for index, change in enumerate(changes):
        if isinstance(change, Put) and change.refusal:
            results[index] = change.refusal
            continue
        tag = change.tag if isinstance(change, Put) else vault.tag(change.dataset, change.name)
        seen[tag] = turn = seen.get(tag, -1) + 1
        if turn == len(rounds):
            rounds.append({})
        rounds[turn][tag] = index
    for indices in rounds:
        done = _write_pack(vault, {tag: changes[index] for tag, index in indices.items()})
        results.update((index, done[tag]) for tag, index in indices.items())
    return [results[index] for index in range(len(changes))]


def held_bytes(change: Change) -> int:
    """About what a change adds to a pack."""
    if not isinstance(change, Put) or change.refusal:
        return 0
    return (len(change.made[1].data) if change.made else 0) + described_size(
        change.name, change.item.metadata
    )


def _write_pack(vault: OpenVault, changes: Mapping[str, Change]) -> dict[str, Result]:
    for _ in range(ATTEMPTS):
        reserved: tuple[Pack, int] | None = None
        with vault.catalog.writing() as connection:
            decisions, refusals, unprepared = _decide(vault, connection, changes)
            claims = {tag: decision.claim for tag, decision in decisions.items() if decision.claim}
            if claims and not unprepared:
                size = sum(held_bytes(changes[tag]) for tag in claims)
                reserved = committing.reserve(vault, connection, claims, size)
        if unprepared:  # a name has changed since its put was prepared
            prepare(vault, unprepared)
            continue
        written = _commit(vault, changes, decisions, *reserved) if reserved else ({}, False)
        if written is None:
            continue
        entries, degraded = written
        results: dict[str, Result] = dict(refusals)
        for tag, (outcome, entry, claim, _, other_label, was_degraded) in decisions.items():
            info = to_info(entries.get(tag, entry)) if entry else None
            results[tag] = WriteResult(
                changes[tag].name, outcome, info, degraded if claim else was_degraded, other_label
            )
        return results
    raise Unavailable(f"The write was overtaken or ran out of time {ATTEMPTS} times. Run the command again.")


def _decide(
    vault: OpenVault, connection: Connection, changes: Mapping[str, Change]
) -> tuple[dict[str, Decision], dict[str, Error], list[Put]]:
    @cache
    def denial(permit: Permit) -> Error | None:
        try:
            return permit.check(connection) if permit.check else None
        except Error as error:
            return error.without_frames()

    now, receipts = situations(vault, connection, changes), _receipts(changes)
    repeated = journal.known_receipts(connection, receipts.values())
    decisions, refusals, unprepared = {}, {}, []
    for tag, change in changes.items():
        if error := denial(change.permit):
            refusals[tag] = error
        elif receipts.get(tag) in repeated:
            decisions[tag] = _repeat(connection, change, now[tag].image)
        else:
            try:
                decision = change.decide(now[tag])
            except Error as refusal:
                refusals[tag] = refusal.without_frames()
                continue
            if not isinstance(decision, Recipe):
                decisions[tag] = decision
            elif isinstance(change, Put):
                unprepared.append(change)
    return decisions, refusals, unprepared


def _repeat(connection: Connection, change: Change, image: Image | None) -> Decision:
    """A put that was made before is told what it stored, if the name still holds that."""
    if not image or not image.pack or image.details.digest != change.intent:
        return Decision(change.outcome)
    return Decision(
        change.outcome, image.entry, degraded=bool(packs.by_number(connection, image.pack).missing)
    )


def _receipts(changes: Mapping[str, Change]) -> dict[str, bytes]:
    return {
        tag: hashlib.sha256(f"{tag}/{change.intent}/".encode() + change.permit.request).digest()[:16]
        for tag, change in changes.items()
        if change.permit.request
    }


def _commit(
    vault: OpenVault,
    changes: Mapping[str, Change],
    decisions: Mapping[str, Decision],
    pack: Pack,
    version: int,
) -> tuple[dict[str, Entry], bool] | None:
    """The names' new states by tag, and whether they are degraded."""
    entries, records, tombstones = {}, [], []
    for tag, (outcome, entry, claim, record, *_) in decisions.items():
        if not claim:
            continue
        if not entry:
            tombstones.append(Tombstone(tag, version))
        elif outcome == "stored":
            entries[tag] = Entry(entry.dataset, entry.name, version, version, *entry[4:])
            records.append((entries[tag], record))
        else:
            entries[tag] = entry._replace(version=version)
            records.append((entries[tag]._replace(details=None), b""))
    receipts = _receipts({tag: changes[tag] for tag, decision in decisions.items() if decision.claim})
    missing = committing.write_and_commit(vault, pack, records, tombstones, receipts.values())
    return None if missing is None else (entries, bool(missing))
