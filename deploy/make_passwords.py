"""Give each server a password in its own volume, and the services a copy of them all."""

import configparser
import io
import os
import secrets
import sys
from pathlib import Path

from corevault_engine.files import write_atomically

USER = "corevault"
SECRET = "aws_secret_access_key"


def save(file: Path, text: str) -> None:
    write_atomically(file, text.encode(), mode=0o600)


def prepare_catalog(volume: Path, pgpass: Path) -> None:
    """The password lasts as long as the database that was made with it."""
    file = volume / "password"
    if not file.exists():
        save(file, secrets.token_hex(20))
    save(pgpass, f"*:*:*:{USER}:{file.read_text()}\n")


def prepare_stores(volumes: list[Path], credentials: Path) -> None:
    """The stores are not trusted, so nothing is read from their volumes."""
    profiles, text = configparser.RawConfigParser(), io.StringIO()
    profiles.read(credentials)
    for volume in volumes:
        if volume.name not in profiles:
            profiles[volume.name] = {"aws_access_key_id": USER, SECRET: secrets.token_hex(20)}
    profiles.write(text)
    save(credentials, text.getvalue())
    for volume in volumes:
        try:
            save(volume / "password", profiles[volume.name][SECRET])
        except OSError as error:  # one full or broken disk must not keep the rest down
            print(f"The volume of {volume.name} cannot be written: {error.strerror}.", file=sys.stderr)


if __name__ == "__main__":
    servers = Path(sys.argv[1])
    prepare_catalog(servers / "catalog", Path(os.environ["PGPASSFILE"]))
    prepare_stores(sorted(servers.glob("store-*")), Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]))
