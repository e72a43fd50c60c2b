"""What the stores learn from sizes and times, and how few parties stand behind them."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from minio import S3Error

from corevault_engine.audit.listing import Listing
from corevault_engine.audit.report import Exposure
from corevault_engine.audit.sampling import Sample
from corevault_engine.dispersal.marker import MARKER_NAME
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.stores.protocol import Store
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.stores.s3 import S3Store

PROBE_SECONDS = 2.0


class Access(NamedTuple):
    """The ways into one store."""

    site: str | None = None
    credential: Hashable | None = None  # only ever compared
    anonymous: bool | None = None


def probe(stores: Sequence[Store], sample: Sample) -> list[Access]:
    found = [Access()] * len(stores)

    def look(position: int) -> None:
        store = stores[position]
        found[position] = Access(store.site)
        if isinstance(store, S3Store):
            secret = store.credentials()
            found[position] = Access(store.site, (secret.access_key, secret.secret_key))
            if listing := sample.listings.get(position):
                found[position] = found[position]._replace(anonymous=_readable_by_anyone(store, listing))

    StoreSet(stores).ask_all(look, seconds=PROBE_SECONDS)
    return list(found)


def _readable_by_anyone(store: S3Store, listing: Listing) -> bool | None:
    """Asks for the marker and for one shard, without credentials."""
    client, address = store.connect(None), store.address
    for name in [MARKER_NAME, *(listed.name for _, listed in list(listing.packs.values())[:1])]:
        try:
            client.stat_object(address.bucket, address.prefix + name)
        except S3Error:
            continue
        except Exception:  # whatever else a store's answer makes the SDK raise settles nothing
            return None
        return True
    return False


def exposure(scheme: Scheme, access: Sequence[Access], listings: Mapping[int, Listing]) -> Exposure:
    sites, credentials = _sharing(way.site for way in access), _sharing(way.credential for way in access)
    parties = [{position} for position in range(scheme.total)]
    for group in sites + credentials:
        joined = group.union(*(party for party in parties if party & group))
        parties = [party for party in parties if not party & group] + [joined]
    public = _public(access)
    to_read = 1 if scheme.privacy == "open" else scheme.needed
    return Exposure(
        *_linked_by_metadata(listings),
        shared_sites=[_numbers(group) for group in sites],
        shared_credentials=[_numbers(group) for group in credentials],
        parties=len(parties),
        parties_to_read=_fewest((party - public for party in parties), to_read - len(public)),
        key_needed=scheme.privacy == "encrypted",
        parties_to_lose=_fewest(parties, scheme.total - scheme.needed + 1),
    )


def open_to_one_party(access: Sequence[Access]) -> list[int]:
    """The most S3 stores, counted from 1, that can be read with one credential or none."""
    public = _public(access)
    shared = _sharing(way.credential for way in access)
    return _numbers(max([public, *(group | public for group in shared)], key=len))


def _public(access: Sequence[Access]) -> set[int]:
    return {position for position, way in enumerate(access) if way.anonymous}


def _sharing(values: Iterable[Hashable | None]) -> list[set[int]]:
    groups: defaultdict[Hashable, set[int]] = defaultdict(set)
    for position, value in enumerate(values):
        if value is not None:
            groups[value].add(position)
    return [group for group in groups.values() if len(group) > 1]


def _numbers(positions: Collection[int]) -> list[int]:
    return sorted(position + 1 for position in positions)


def _fewest(parties: Iterable[set[int]], stores: int) -> int:
    """How many parties it takes to hold that many stores."""
    return sum(held < stores for held in accumulate(sorted(map(len, parties), reverse=True), initial=0))


def _linked_by_metadata(listings: Mapping[int, Listing]) -> tuple[float | None, float | None, float | None]:
    """How often the nearest size, the nearest time and a guess find a shard's neighbour in the next store."""
    hits = []
    for here, there in pairwise(listings[at] for at in sorted(listings) if listings[at].packs):
        for pack_id in here.packs.keys() & there.packs.keys():
            shard, neighbour = here.packs[pack_id][1], there.packs[pack_id][1]
            by_size = _nearest(shard.size, neighbour.size, there.sizes)
            by_time = _nearest(shard.modified, neighbour.modified, there.times)
            hits.append((by_size, by_time, 1 / len(there.sizes)))
    if not hits:
        return None, None, None
    by_size, by_time, by_chance = np.mean(hits, axis=0).tolist()
    return by_size, by_time, by_chance


def _nearest(own: float, neighbour: float, candidates: Sequence[float]) -> float:
    """The chance of picking the neighbour, with ties broken at random."""
    distances = np.abs(np.asarray(candidates) - own)
    least = distances.min()
    return 1 / int(np.count_nonzero(distances == least)) if abs(float(neighbour) - own) == least else 0.0
