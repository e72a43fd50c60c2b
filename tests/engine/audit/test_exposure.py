import json
from array import array
from urllib.parse import urlsplit

import pytest

from corevault_engine.audit.exposure import Access, exposure, open_to_one_party
from corevault_engine.audit.listing import Listing
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.stores.protocol import Listed
from tests.chance import redrawn_after_a_faint_alarm
from tests.engine.audit.vaults import alarms, fill
from tests.samples import encoded, photo

pytestmark = redrawn_after_a_faint_alarm


def make_public(server, location):
    bucket = urlsplit(location.removeprefix("s3:")).path.strip("/")
    rule = {
        "Effect": "Allow",
        "Principal": "*",
        "Action": "s3:GetObject",
        "Resource": f"arn:aws:s3:::{bucket}/*",
    }
    server.client().set_bucket_policy(bucket, json.dumps({"Version": "2012-10-17", "Statement": [rule]}))


def test_an_encrypted_vault_passes_on_one_public_server_until_a_png_lands(make_vault, minio):
    locations = [minio.new_store() for _ in range(5)]
    vault = fill(make_vault(locations))
    for location in locations[:3]:
        make_public(minio, location)
    report = vault.audit()
    assert report.verdict == "no leak detected"
    assert [store.anonymous for store in report.stores] == [True, True, True, False, False]
    assert report.exposure.shared_credentials == report.exposure.shared_sites == [[1, 2, 3, 4, 5]]
    assert (report.exposure.parties_to_read, report.exposure.key_needed) == (0, True)
    assert minio.user not in repr(report)
    assert minio.password not in repr(report)

    vault._engine.stores[3].write("uploads/cat.png", encoded(photo()))
    assert "file signatures" in alarms(vault.audit())


def test_a_half_open_vault_leaks_when_k_stores_share_a_credential(make_vault, minio, tmp_path):
    buckets = [minio.new_store() for _ in range(5)]
    two = make_vault([*buckets[:2], tmp_path / "a", tmp_path / "b"], privacy="half-open")
    assert fill(two).audit().verdict == "no leak detected"
    report = fill(make_vault([tmp_path / "c", *buckets[2:]], privacy="half-open")).audit()
    assert (report.verdict, alarms(report)) == ("leak detected", set())
    assert report.reasons[0].startswith("Stores 2, 3, 4 share a credential")


def test_a_half_open_vault_on_separate_servers_passes_until_k_are_public(make_vault, five_minios):
    locations = [server.new_store() for server in five_minios]
    vault = fill(make_vault(locations, privacy="half-open"))
    for position, verdict in ((0, "no leak detected"), (2, "no leak detected"), (4, "leak detected")):
        make_public(five_minios[position], locations[position])
        report = vault.audit()
        assert (report.verdict, report.exposure.shared_credentials) == (verdict, [])


def test_an_open_vault_on_s3_leaks(make_vault, minio):
    report = fill(make_vault([minio.new_store() for _ in range(3)], needed=2, privacy="open")).audit()
    assert report.verdict == "leak detected"
    assert {"parity linkage", "file signatures"} <= alarms(report)


@pytest.mark.parametrize(
    ("sites", "credentials", "public", "privacy", "expected"),
    [
        ("abcde", "12345", "", "encrypted", (5, 3, 3)),
        ("aabcd", "12345", "", "half-open", (4, 2, 2)),
        ("aabcd", "12245", "", "half-open", (3, 1, 1)),
        ("abcde", "12345", "04", "half-open", (5, 1, 3)),
        ("abcde", "12345", "", "open", (5, 1, 3)),
        ("abcde", "12345", "2", "open", (5, 0, 3)),
    ],
)
def test_parties_in_all_to_read_and_to_lose(sites, credentials, public, privacy, expected):
    access = [Access(sites[at], credentials[at], str(at) in public) for at in range(5)]
    found = exposure(Scheme("0" * 32, privacy, 3, 5), access, {})
    assert (found.parties, found.parties_to_read, found.parties_to_lose) == expected


def test_public_stores_add_to_those_of_one_credential():
    assert open_to_one_party([Access("a", 1), Access("b", 1), Access("c", 2, True), Access("d", 3)]) == [
        1,
        2,
        3,
    ]


def test_times_link_packs_that_sizes_do_not():
    def listing(delay):
        packs = {bytes([n]): (0.0, Listed("", 4096, 10.0 * n + delay)) for n in range(4)}
        times = array("d", (listed.modified for _, listed in packs.values()))
        return Listing(packs, sizes=array("d", [4096] * 4), times=times)

    found = exposure(Scheme("0" * 32, "encrypted", 2, 2), [Access()] * 2, {0: listing(0), 1: listing(0.5)})
    assert (found.linked_by_size, found.linked_by_time, found.linked_by_chance) == (0.25, 1.0, 0.25)
