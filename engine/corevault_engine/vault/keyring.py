"""Where a vault's keys come from: a file, the stores' markers, or nowhere."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from corevault_engine.dispersal.keys import KEY_BYTES, Key
from corevault_engine.dispersal.marker import Marker, shared_keys
from corevault_engine.dispersal.scheme import Scheme
from corevault_engine.errors import MissingKey, WrongKey
from corevault_engine.files import explained, make_folder, remove_partials, write_atomically
from corevault_engine.stores.quorum import StoreSet
from corevault_engine.vault.markers import fetch_marker

KEY_FILE_VARIABLE = "COREVAULT_KEY_FILE"


def key_file_path(vault_id: str) -> Path:
    if chosen := os.environ.get(KEY_FILE_VARIABLE):
        return Path(chosen).expanduser().resolve()
    return platformdirs.user_config_path("corevault") / "keys" / f"{vault_id}.key"


def key_file_text(vault_id: str, keys: Sequence[Key]) -> str:
    return json.dumps({"vault": vault_id, "keys": [key.secret.hex() for key in keys]}) + "\n"


def save_keys(path: Path, vault_id: str, keys: Sequence[Key], *, replace: bool) -> None:
    with explained(path):
        make_folder(path.parent, 0o700)
        if replace:
            remove_partials(path)  # they hold keys
        write_atomically(path, key_file_text(vault_id, keys).encode(), mode=0o600, replace=replace)


def load_keys(path: Path, vault_id: str) -> list[Key]:
    advice = f"Put the vault's key there, or name its file in {KEY_FILE_VARIABLE}."
    try:
        fields = json.loads(path.read_bytes())
        owner, keys = fields["vault"], [Key(bytes.fromhex(secret)) for secret in fields["keys"]]
        if any(len(key.secret) != KEY_BYTES for key in keys):
            raise ValueError
    except OSError as error:
        raise MissingKey(f"The key cannot be read from {path}: {error.strerror}. {advice}") from None
    except (ValueError, TypeError, KeyError):
        raise WrongKey(f"{path} is not a corevault key, or it is damaged. {advice}") from None
    if owner != vault_id:
        raise WrongKey(f"{path} holds the key of another vault. {advice}")
    return keys


class Keyring:
    """Holds one key, or more during a rotation, which another process may be running."""

    def __init__(self, scheme: Scheme, stores: StoreSet, file: Path) -> None:
        self.file = file  # used by encrypted vaults alone
        self._scheme, self._stores = scheme, stores
        self._keys: dict[str, Key] = {}

    def __getitem__(self, key_id: str) -> Key:
        return self._keys.get(key_id) or self.reload(key_id)[key_id]

    def loaded(self) -> list[Key]:
        return list(self._keys.values())

    def reload(self, needed_id: str) -> dict[str, Key]:
        """Every key by its id, oldest first, with `needed_id` among them."""
        if self._scheme.privacy == "encrypted":
            found = load_keys(self.file, self._scheme.vault_id)
        elif self._scheme.privacy == "half-open":
            found = self._from_markers(needed_id)
        else:
            found = [Key.public(self._scheme)]
        keys = {key.id: key for key in found}
        if needed_id not in keys:
            raise WrongKey(
                f"The key in {self.file} does not open this vault. If the key was rotated, "
                "either this is an older copy, to be replaced with the current one, or the catalog is "
                "from before the rotation, and `corevault recover` makes a new one."
            )
        self._keys = keys
        return keys

    def _from_markers(self, needed_id: str) -> list[Key]:
        def suffice(markers: Mapping[int, Marker]) -> bool:
            return any(key.id == needed_id for key in shared_keys(self._scheme, markers.values()))

        answers = self._stores.ask_all(
            lambda position: fetch_marker(self._stores[position], self._scheme, position),
            enough=suffice,
            patient=False,
        )
        if not suffice(answers.values):
            raise self._stores.shortage(
                f"The key of this half-open vault lies in its stores, and fewer than the "
                f"{self._scheme.needed} that are needed gave a good share of it.",
                answers.failures,
                "Nothing was changed. Bring a store back, then run the command again.",
            )
        return shared_keys(self._scheme, answers.values.values())
