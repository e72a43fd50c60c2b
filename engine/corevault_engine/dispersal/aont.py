"""The all-or-nothing transform of AONT-RS (Resch and Plank, FAST 2011).

A package is the encrypted block, then its key masked by the hash of that ciphertext. Without
every byte of the package the key cannot be unmasked.
"""

import hashlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from corevault_engine.errors import Corrupt

KEY_BYTES = 32
OVERHEAD = KEY_BYTES + 16  # the GCM tag serves as the paper's canary
_NONCE = bytes(12)  # each key encrypts one block


def wrap(block: bytes | memoryview, key: bytes) -> bytes:
    ciphertext = AESGCM(key).encrypt(_NONCE, block, None)
    return ciphertext + _mask(key, ciphertext)


def unwrap(package: bytes) -> bytes:
    ciphertext = memoryview(package)[:-KEY_BYTES]
    try:
        return AESGCM(_mask(package[-KEY_BYTES:], ciphertext)).decrypt(_NONCE, ciphertext, None)
    except InvalidTag:
        raise Corrupt("The pieces of a block do not fit together.") from None


def _mask(key: bytes, ciphertext: bytes | memoryview) -> bytes:
    return (int.from_bytes(key) ^ int.from_bytes(hashlib.sha256(ciphertext).digest())).to_bytes(KEY_BYTES)
