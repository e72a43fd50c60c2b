"""The catalog's tables, the same on SQLite and PostgreSQL."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

SCHEMA_VERSION = 1

tables = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")
_Name = Text().with_variant(Text(collation="C"), "postgresql")  # sorted by code point everywhere


def _partial_index(name: str, column: str, where: str, *, unique: bool = False) -> Index:
    return Index(name, column, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


# One row. Every writing transaction begins by updating it, which puts writers in line.
vault = Table(
    "vault",
    tables,
    Column("schema_version", Integer, nullable=False),
    Column("vault_id", Text, nullable=False),
    Column("complete", Boolean, nullable=False),  # false while `recover` fills the catalog
    Column("key_id", Text, nullable=False),
    Column("rotating", Boolean, nullable=False, default=False),
    Column("last_version", BigInteger, nullable=False, default=0),
    Column("last_commit", BigInteger, nullable=False, default=0),
    Column("oldest_snapshot", BigInteger, nullable=False, default=0),
    Column("scrubbed", BigInteger, nullable=False, default=0),  # the oldest snapshot at the last scrub
)

# A row is never deleted, so that a shard which lands late is known for a leftover.
packs = Table(
    "packs",
    tables,
    Column("number", _Serial, primary_key=True),
    Column("id", LargeBinary, nullable=False, unique=True),
    Column("key_id", Text, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("shard_size", BigInteger, nullable=False, default=0),
    Column("missing", BigInteger, nullable=False, default=0),  # a bit for each store that lacks its shard
    Column("entries", Integer, nullable=False, default=0),
    Column("time", Double, nullable=False),  # pending: when it expires; otherwise when its state began
    Column("commit", BigInteger),  # at which it became live, or retired
)

# A row belongs to the snapshots from commit `added` up to, and without, commit `removed`.
images = Table(
    "images",
    tables,
    Column("row", _Serial, primary_key=True),
    Column("pack", BigInteger),
    Column("label_pack", BigInteger),
    Column("dataset", _Name, nullable=False),
    Column("name", _Name, nullable=False),
    Column("version", BigInteger, nullable=False),
    Column("born", BigInteger, nullable=False),
    Column("label", Text, nullable=False),  # JSON, so that 3 and "3" stay apart
    Column("about", Text, nullable=False),  # JSON: metadata, label file, details
    Column("start", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("tag", Text, nullable=False),
    Column("attachment", Boolean, nullable=False),
    Column("score", Double),
    Column("added", BigInteger, nullable=False),
    Column("removed", BigInteger),
    Index("images_by_name", "dataset", "name"),
    Index("images_by_place", "pack", "dataset", "start"),
    _partial_index("images_by_tag", "tag", "removed IS NULL", unique=True),
    _partial_index("images_by_label_pack", "label_pack", "label_pack IS NOT NULL"),
    _partial_index("images_by_removal", "removed", "removed IS NOT NULL"),
)

tombstones = Table(
    "tombstones",
    tables,
    Column("tag", Text, primary_key=True),
    Column("version", BigInteger, nullable=False),
    Column("pack", BigInteger, nullable=False, index=True),
)

# Kept until the pack is live or erased: until then, a write that failed may still take effect.
reservations = Table(
    "reservations",
    tables,
    Column("tag", Text, nullable=False, index=True),
    Column("pack", BigInteger, nullable=False, index=True),
    Column("version", BigInteger, nullable=False),
    Column("intent", Text, nullable=False),
    Column("fidelity", Double, nullable=False),
)

# Running totals, so that counting costs the same at any size.
datasets = Table(
    "datasets",
    tables,
    Column("name", _Name, primary_key=True),
    Column("images", BigInteger, nullable=False),
    Column("attachments", BigInteger, nullable=False),
    Column("source_bytes", BigInteger, nullable=False),
    Column("record_bytes", BigInteger, nullable=False),
)

# Changes that were committed under an idempotency key.
receipts = Table(
    "receipts",
    tables,
    Column("id", LargeBinary, primary_key=True),
    Column("expires", Double, nullable=False, index=True),
)

tokens = Table(
    "tokens",
    tables,
    Column("id", Text, primary_key=True),
    Column("hash", LargeBinary, nullable=False, unique=True),
    Column("name", Text, nullable=False),
    Column("scopes", Text, nullable=False),  # JSON lists, like `datasets`
    Column("datasets", Text, nullable=False),
    Column("created", Double, nullable=False),
    Column("expires", Double),
    Column("revoked", Boolean, nullable=False, default=False),
)

# The audit service's reports, so that every replica can show them.
audits = Table(
    "audits",
    tables,
    Column("id", _Serial, primary_key=True),
    Column("created", Double, nullable=False),
    Column("report", Text, nullable=False),
)
