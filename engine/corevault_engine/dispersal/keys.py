"""A vault's key, and everything derived from it."""

import secrets
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

from corevault_engine.dispersal.scheme import Scheme

KEY_BYTES = 32


@dataclass(frozen=True)
class Key:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> "Key":
        return cls(secrets.token_bytes(KEY_BYTES))

    @classmethod
    def public(cls, scheme: Scheme) -> "Key":
        """What an open vault uses in place of a secret, so that its tags are mere checksums."""
        return cls(bytes.fromhex(scheme.vault_id) * 2)

    @cached_property
    def id(self) -> str:
        return self.derive("id", length=8).hex()

    def derive(self, purpose: str, context: bytes = b"", length: int = KEY_BYTES) -> bytes:
        info = f"corevault {purpose}\0".encode() + context
        return HKDFExpand(hashes.SHA256(), length, info).derive(self.secret)

    def shard_name(self, pack_id: bytes, position: int) -> str:
        return _name_cipher(self, position).encrypt(pack_id, None).hex()

    def pack_id(self, shard_name: str, position: int) -> bytes | None:
        """None unless this key made that name for that store."""
        try:
            return _name_cipher(self, position).decrypt(bytes.fromhex(shard_name), None)
        except (InvalidTag, ValueError):
            return None


@lru_cache(maxsize=256)
def _name_cipher(key: Key, position: int) -> AESSIV:
    return AESSIV(key.derive("name", bytes([position]), 64))
