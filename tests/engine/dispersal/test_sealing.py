from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from corevault_engine.dispersal import aont
from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.layout import (
    MIN_PIECE_BYTES,
    SEAL_BYTES,
    SEALED_PIECE_BYTES,
    Layout,
    padded_size,
)
from corevault_engine.dispersal.marker import read_marker, shared_keys, write_marker
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.dispersal.sealing import PackCipher
from corevault_engine.errors import Corrupt
from corevault_engine.vault.shards import by_block

KEY, VAULT = Key(bytes(range(32))), "ab" * 16
SCHEME = Scheme(VAULT, "encrypted", 3, 5)


@st.composite
def schemes(draw):
    total = draw(st.integers(1, 32))
    return Scheme(VAULT, draw(st.sampled_from(["encrypted", "open"])), draw(st.integers(1, total)), total)


def cipher_for(size, scheme=SCHEME, pack_id=b"p" * 16):
    return PackCipher(KEY, pack_id, Layout.holding(scheme, size))


def pieces_of(cipher, shards, positions):
    blocks = range(cipher.layout.block_count)
    return by_block({at: cipher.unseal(at, blocks, shards[at]) for at in positions})


@settings(max_examples=40)
@given(schemes(), st.integers(1, 300_000), st.randoms())
def test_any_k_shards_give_the_pack(scheme, size, random):
    pack, cipher = np.random.default_rng(size).bytes(size), cipher_for(size, scheme)
    shards = cipher.disperse([pack])
    assert {len(shard) for shard in shards} == {cipher.layout.shard_size}
    pieces = pieces_of(cipher, shards, random.sample(range(scheme.total), scheme.needed))
    assert b"".join(cipher.assemble(pieces[block]) for block in sorted(pieces)) == pack.ljust(
        cipher.layout.pack_size, b"\0"
    )


@given(schemes(), st.integers(1, 1 << 31))
def test_a_layout_holds_its_pack_and_no_piece_is_small(scheme, size):
    layout = Layout.holding(scheme, size)
    assert size <= padded_size(size) <= layout.pack_size <= padded_size(size) + 32 * scheme.needed
    assert (layout.shard_size - 1) % SEALED_PIECE_BYTES + 1 - SEAL_BYTES >= MIN_PIECE_BYTES
    assert padded_size(size) <= (1.032 * size if size > 1 << 20 else max(4096, 2 * size))


def test_padding():
    sizes = (1, 4097, 1 << 20, (1 << 20) + 1, 8_100_000)
    assert list(map(padded_size, sizes)) == [4096, 8192, 1 << 20, (1 << 20) + (1 << 15), 62 << 17]


@pytest.mark.parametrize("held", list(combinations(range(5), 2)))
def test_the_key_and_two_stores_yield_nothing_of_a_block(held):
    """Even of a pack of zeros, with every byte but one of a third piece as a gift."""
    cipher = cipher_for(60_000)
    shards = cipher.disperse([bytes(60_000)])
    pieces = pieces_of(cipher, shards, held)[0]
    assert len(pieces) == 2  # the key does open the seals

    seen = np.frombuffer(b"".join(pieces.values()), np.uint8)
    again = np.frombuffer(
        b"".join(pieces_of(cipher, cipher.disperse([bytes(60_000)]), held)[0].values()), np.uint8
    )
    for view in (seen, seen ^ again, np.bitwise_xor(*np.split(seen, 2))):
        assert chisquare(np.bincount(view, minlength=256)).pvalue > 1e-9

    third = next(position for position in range(5) if position not in held)
    true = pieces_of(cipher, shards, [third])[0][third]
    assert cipher.assemble(pieces | {third: true}) == bytes(cipher.layout.pack_size)
    for guess in (bytes(len(true)), bytes([true[0] ^ 1]) + true[1:], true[:-1] + bytes([true[-1] ^ 1])):
        with pytest.raises(Corrupt):
            cipher.assemble(pieces | {third: guess})


def test_a_package_does_not_hold_its_key():
    key = bytes(range(100, 132))
    assert key not in aont.wrap(bytes(100), key)


def test_a_piece_opens_only_in_its_own_pack_store_and_place():
    cipher, blocks = cipher_for(250_000), range(3)
    shard = cipher.disperse([bytes(250_000)])[0]
    first, second, last = (
        shard[at : at + SEALED_PIECE_BYTES] for at in range(0, len(shard), SEALED_PIECE_BYTES)
    )
    assert list(cipher.unseal(0, blocks, shard)) == [0, 1, 2]
    assert not cipher.unseal(1, blocks, shard)
    assert not cipher_for(250_000, pack_id=b"q" * 16).unseal(0, blocks, shard)
    assert list(cipher.unseal(0, blocks, second + first + last)) == [2]
    cut_short = PackCipher(KEY, b"p" * 16, Layout(SCHEME, 2 * SEALED_PIECE_BYTES))
    assert list(cut_short.unseal(0, range(2), first + second)) == [0]


@given(st.sampled_from(["encrypted", "open"]), st.integers(0, 10**6), st.booleans())
def test_a_flipped_bit_or_a_cut_is_noticed(privacy, place, cut):
    cipher = cipher_for(100, Scheme(VAULT, privacy, 3, 5))
    shard = bytearray(cipher.disperse([bytes(100)])[4])
    shard[place % len(shard)] ^= 1 << place % 8
    assert not cipher.unseal(4, range(1), bytes(shard[: place % len(shard)] if cut else shard))


def test_only_the_key_links_shard_names():
    names = cipher_for(1).shard_names
    assert len(set(names)) == 5
    assert [KEY.pack_id(name, position) for position, name in enumerate(names)] == [b"p" * 16] * 5
    assert (
        KEY.pack_id(names[0], 1) is Key.generate().pack_id(names[0], 0) is KEY.pack_id("notes.txt", 0) is None
    )


def test_a_half_open_key_takes_k_honest_markers():
    scheme, forged = Scheme(VAULT, "half-open", 3, 5), Key.generate()
    honest = [read_marker(write_marker(scheme, position, [KEY])) for position in range(5)]
    lying = [read_marker(write_marker(scheme, position, [forged])) for position in range(2)]
    assert shared_keys(scheme, lying + honest[2:]) == [KEY]
    assert shared_keys(scheme, lying + honest[3:]) == []
    assert all(KEY.secret.hex().encode() not in marker.body for marker in honest)


def test_a_changed_marker_fails_its_mac():
    marker = write_marker(SCHEME, 0, [KEY])
    assert read_marker(marker).signed_by([KEY])
    assert not read_marker(marker).signed_by([Key.generate()])
    assert not read_marker(marker.replace(b'"needed": 3', b'"needed": 1')).signed_by([KEY])
