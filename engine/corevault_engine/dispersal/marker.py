"""The one readable object in each store: whose store it is, and for a half-open vault a share of the key."""

import hashlib
import hmac
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from corevault_engine.dispersal import aont, erasure
from corevault_engine.dispersal.keys import KEY_BYTES, Key
from corevault_engine.dispersal.layout import piece_size
from corevault_engine.dispersal.scheme import FORMAT_VERSION, Scheme
from corevault_engine.errors import Corrupt, NewerFormat

MARKER_NAME = "corevault-marker"
MAX_MARKER_BYTES = 64 << 10


@dataclass(frozen=True)
class Marker:
    """What a store claims. Nothing in it is trusted until `signed_by` says so."""

    scheme: Scheme
    position: int
    key_ids: tuple[str, ...]  # oldest first
    shares: dict[str, bytes]  # by key id
    share_hashes: dict[str, tuple[str, ...]]  # by key id, then position
    body: bytes
    macs: dict[str, bytes]

    def signed_by(self, keys: Iterable[Key]) -> bool:
        """Whether some of these keys signed it, and each one that it lists did."""
        listed = [key for key in keys if key.id in self.key_ids]
        return bool(listed) and all(
            hmac.compare_digest(self.macs.get(key.id, b""), _mac(key, self.body)) for key in listed
        )


def write_marker(scheme: Scheme, position: int, keys: Sequence[Key]) -> bytes:
    shares = {key.id: _shares(scheme, key) for key in keys if scheme.privacy == "half-open"}
    claims = {
        "format": FORMAT_VERSION,
        "vault": scheme.vault_id,
        "privacy": scheme.privacy,
        "needed": scheme.needed,
        "total": scheme.total,
        "position": position,
        "keys": [key.id for key in keys],
        "shares": {key_id: pieces[position].hex() for key_id, pieces in shares.items()},
        "share_hashes": {key_id: list(map(_hash, pieces)) for key_id, pieces in shares.items()},
    }
    body = json.dumps(claims).encode()
    return body + b"\n" + json.dumps({key.id: _mac(key, body).hex() for key in keys}).encode() + b"\n"


def read_marker(data: bytes) -> Marker:
    body, _, macs = data.partition(b"\n")
    try:
        claims = json.loads(body)
        if claims["format"] > FORMAT_VERSION:
            raise NewerFormat(
                f"The store has format version {claims['format']}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade corevault."
            )
        scheme = Scheme(claims["vault"], claims["privacy"], claims["needed"], claims["total"])
        position = range(scheme.total).index(claims["position"])
        if not re.fullmatch("[0-9a-f]{32}", scheme.vault_id):
            raise ValueError(scheme.vault_id)
        return Marker(
            scheme,
            position,
            tuple(map(str, claims["keys"])),
            {key_id: bytes.fromhex(share) for key_id, share in claims["shares"].items()},
            {key_id: tuple(map(str, hashes)) for key_id, hashes in claims["share_hashes"].items()},
            body,
            {key_id: bytes.fromhex(mac) for key_id, mac in json.loads(macs).items()},
        )
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise Corrupt("The marker is damaged.") from None


def shared_keys(scheme: Scheme, markers: Collection[Marker]) -> list[Key]:
    """A half-open vault's keys, from those shares whose hashes k markers vouch for."""
    vouched = Counter(claim for marker in markers for claim in marker.share_hashes.items())
    keys = []
    for (key_id, hashes), count in vouched.items():
        shares = {
            marker.position: share
            for marker in markers
            if (share := marker.shares.get(key_id))
            and len(share) == _share_size(scheme)
            and hashes[marker.position : marker.position + 1] == (_hash(share),)
        }
        if min(count, len(shares)) >= scheme.needed:
            try:
                key = Key(aont.unwrap(erasure.join(shares, scheme.needed, scheme.total))[:KEY_BYTES])
            except Corrupt:
                continue
            if key.id == key_id:
                keys.append(key)
    return keys


def _shares(scheme: Scheme, key: Key) -> list[bytes]:
    # The transform's key is derived, not random, so that a lost marker can be made again unchanged.
    block = key.secret.ljust(scheme.needed * _share_size(scheme) - aont.OVERHEAD, b"\0")
    return erasure.split(aont.wrap(block, key.derive("share")), scheme.needed, scheme.total)


def _share_size(scheme: Scheme) -> int:
    return piece_size(KEY_BYTES + aont.OVERHEAD, scheme.needed)


def _hash(share: bytes) -> str:
    return hashlib.sha256(share).hexdigest()


def _mac(key: Key, body: bytes) -> bytes:
    return hmac.digest(key.derive("marker"), body, "sha256")
