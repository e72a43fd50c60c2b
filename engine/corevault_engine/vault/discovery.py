"""Which vault some stores belong to, from their markers alone."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from corevault_engine.dispersal.keys import Key
from corevault_engine.dispersal.marker import Marker, shared_keys
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import Conflict, Error, InvalidArgument, NewerFormat, WrongKey
from corevault_engine.stores.locations import UNKNOWN_PREFIX
from corevault_engine.stores.protocol import StoreError
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.vault.keyring import key_file_path, load_keys
from corevault_engine.vault.markers import NewerMarker, claimed_marker

NAMES_TRIED = 100


@dataclass(frozen=True)
class Discovered:
    scheme: Scheme
    keys: list[Key]  # oldest first
    locations: tuple[str, ...]  # by position


def discover(stores: StoreSet, locations: Sequence[str], privacy: str) -> Discovered:
    """The one vault of that privacy model for which k authentic markers agree."""
    answers = stores.ask_all(lambda index: claimed_marker(stores[index]))
    groups: defaultdict[Scheme, dict[int, Marker]] = defaultdict(dict)
    for index, marker in sorted(answers.values.items()):
        groups[marker.scheme][index] = marker
    found, errors = [], []
    for scheme, markers in sorted(groups.items(), key=lambda group: -len(group[1])):
        if len({marker.position for marker in markers.values()}) >= scheme.needed:
            try:
                found.append(_authenticate(stores, scheme, markers, locations, privacy))
            except Error as error:
                errors.append(error)
    if len(found) > 1:
        raise Conflict("These stores belong to more than one vault. Name the stores of one.")
    if found:
        return found[0]
    newer = [NewerFormat(str(error)) for error in answers.failures.values() if isinstance(error, NewerMarker)]
    if errors or newer:
        raise (errors or newer)[0]
    claims = {
        index: StoreError(
            f"store {marker.position + 1} of vault {marker.scheme.vault_id[:8]}, "
            f"which needs {marker.scheme.needed}"
        )
        for index, marker in answers.values.items()
    }
    raise stores.shortage(
        "Too few of these stores belong to one vault.", answers.failures | claims, "Name more of its stores."
    )


def _authenticate(
    stores: StoreSet, scheme: Scheme, markers: Mapping[int, Marker], locations: Sequence[str], privacy: str
) -> Discovered:
    # Otherwise the stores could pass off a vault of their own making, and be sent new images in the clear.
    if scheme.privacy != privacy:
        raise InvalidArgument(
            f"These stores say that the vault is {scheme.privacy}, not {privacy}. "
            f"If you know that it is, add --privacy {scheme.privacy}."
        )
    if privacy == "encrypted":
        keys = load_keys(key_file_path(scheme.vault_id), scheme.vault_id)
    else:
        keys = shared_keys(scheme, markers.values()) if privacy == "half-open" else [Key.public(scheme)]
    signed = {marker.position: (index, marker) for index, marker in markers.items() if marker.signed_by(keys)}
    listed = [key_id for _, marker in signed.values() for key_id in marker.key_ids]
    # A key that fewer than k markers list belongs to a rotation that never began, or is over.
    agreed = {key_id for key_id in listed if listed.count(key_id) >= scheme.needed}
    if not agreed or agreed - {key.id for key in keys}:
        raise WrongKey(
            f"The key does not open {scheme.needed} of these stores. If it was rotated, use the newest copy."
        )
    order = max(
        (marker.key_ids for _, marker in signed.values()), key=lambda ids: len(agreed.intersection(ids))
    )
    in_order = [key for key_id in order for key in keys if key.id == key_id and key_id in agreed]
    indices = {position: index for position, (index, _) in signed.items()}
    return Discovered(
        scheme, in_order, _by_position(scheme, _placed(stores, scheme, keys, indices), locations)
    )


def _placed(stores: StoreSet, scheme: Scheme, keys: Sequence[Key], marked: dict[int, int]) -> dict[int, int]:
    """Each position's index among the stores. Without a marker, a shard's name tells whose it is."""
    free = [position for position in range(scheme.total) if position not in marked]

    def position_of(index: int) -> int | None:
        names = [listed.name for listed in islice(stores[index].list(), NAMES_TRIED)]
        return next((at for name in names for at in free for key in keys if key.pack_id(name, at)), None)

    found = stores.ask_all(position_of, positions=set(stores.positions) - set(marked.values())).values
    return {position: index for index, position in found.items() if position is not None} | marked


def _by_position(scheme: Scheme, indices: dict[int, int], locations: Sequence[str]) -> tuple[str, ...]:
    """The other stores take the free positions in the order given."""
    rest = (location for index, location in enumerate(locations) if index not in indices.values())
    return tuple(
        locations[indices[position]] if position in indices else next(rest, f"{UNKNOWN_PREFIX}{position + 1}")
        for position in range(scheme.total)
    )
