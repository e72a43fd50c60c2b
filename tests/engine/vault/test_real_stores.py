"""Five MinIO processes, killed and frozen. benchmarks/kills.py and faults.py do this at length."""

from contextlib import ExitStack

import pytest

import corevault
from corevault_engine.stores.s3 import S3Store
from tests.engine.vault import rig
from tests.engine.vault.rig import contents, fill


@pytest.fixture
def stores(five_minios):
    return [server.new_store() for server in five_minios]


def test_a_server_killed_during_a_write_degrades_it_until_repair(vault, five_minios, tmp_path):
    first, second = five_minios[:2]
    with ExitStack() as restart:
        restart.callback(first.start)
        with rig.meanwhile(S3Store, "write", first.kill):
            expected = fill(vault, "a", "b", size=300_000)
        assert vault.status().degraded_packs == 1
        restart.callback(second.start)
        second.kill()
        assert contents(vault) == rig.recovered_contents(vault, tmp_path / "new") == expected
        with pytest.raises(corevault.Unavailable, match="connection refused"):
            fill(vault, "c")
    assert vault.repair().sound
    assert not vault.rotate_key().left_behind
    assert contents(vault) == expected


def test_two_frozen_servers_are_read_around_and_three_are_named(vault, five_minios, stores, impatient):
    expected = fill(vault, "a", "b", size=300_000)
    with ExitStack() as thaw:
        for server in five_minios[:3]:
            assert contents(vault) == expected
            thaw.callback(server.thaw)
            server.freeze()
        with pytest.raises(corevault.Unavailable, match="no answer") as refusal:
            contents(vault)
    assert [store in str(refusal.value) for store in stores] == [True, True, True, False, False]
    assert contents(vault) == expected
