"""How users name a store."""

import re
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import parse_qsl, urlsplit

from corevault_engine.errors import InvalidArgument
from corevault_engine.stores.folder import FolderStore
from corevault_engine.stores.protocol import Store, StoreError

S3_FORM = "s3:http[s]://host[:port]/bucket[/prefix][?profile=P&region=R]"
UNKNOWN_PREFIX = "unknown:"


class S3Address(NamedTuple):
    secure: bool
    host: str
    endpoint: str  # host[:port]
    bucket: str
    prefix: str  # empty, or ending in a slash
    profile: str | None
    region: str


def is_folder(location: str) -> bool:
    return not re.match(rf"s3:|{UNKNOWN_PREFIX}|\w+://", location, re.IGNORECASE)


def open_store(location: str, base: Path) -> Store:
    """Relative folders lie under `base`. Nothing is contacted yet."""
    if is_folder(location):
        return FolderStore(base / location)
    if location.startswith(UNKNOWN_PREFIX):
        return _UnknownStore(location)
    from corevault_engine.stores.s3 import S3Store

    return S3Store(location, parse_s3(location))


def parse_s3(location: str) -> S3Address:
    # The location is not repeated in these messages, as it may hold a secret.
    advice = "Credentials come from an AWS profile or the AWS_* variables, never from the URL."
    malformed = InvalidArgument(f"A store is a folder or {S3_FORM}. {advice}")
    try:
        url = urlsplit(location.removeprefix("s3:"))
        host, _ = url.hostname, url.port
    except ValueError:
        raise malformed from None
    bucket, _, prefix = url.path.strip("/").partition("/")
    options = dict(parse_qsl(url.query))
    well_formed = location.startswith(("s3:http://", "s3:https://")) and "@" not in url.netloc
    if not (well_formed and host and bucket) or options.keys() - {"profile", "region"}:
        raise malformed
    region = options.get("region", "us-east-1")
    prefix = prefix and f"{prefix}/"
    return S3Address(url.scheme == "https", host, url.netloc, bucket, prefix, options.get("profile"), region)


class _UnknownStore:
    """Keeps the position of a store that `recover` was not given."""

    def __init__(self, location: str) -> None:
        self.location = self.site = location

    def _fail(self, *_: object, **__: object) -> NoReturn:
        raise StoreError(f"its place is not known: run `corevault store replace {self.location} STORE`")

    prepare = read = write = delete = list = keeps_versions = _fail
