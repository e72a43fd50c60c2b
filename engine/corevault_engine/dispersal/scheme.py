"""What is fixed for the life of a vault."""

from dataclasses import dataclass

from corevault_engine.errors import InvalidArgument
from corevault_engine.limits import MAX_STORES
from corevault_engine.settings import PRIVACY_MODELS

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Scheme:
    vault_id: str  # 16 random bytes, in hex
    privacy: str
    needed: int  # k
    total: int  # n

    def __post_init__(self) -> None:
        if self.privacy not in PRIVACY_MODELS:
            raise InvalidArgument(
                f"Privacy must be one of {', '.join(PRIVACY_MODELS)}, not {self.privacy!r}."
            )
        if not 1 <= self.total <= MAX_STORES:
            raise InvalidArgument(f"A vault has from 1 to {MAX_STORES} stores, not {self.total}.")
        if not isinstance(self.needed, int) or not 1 <= self.needed <= self.total:
            raise InvalidArgument(
                f"{self.needed!r} stores cannot be needed out of {self.total}. "
                f"Give more stores, or need from 1 to {self.total}."
            )
        if self.privacy == "half-open" and self.needed == 1:
            raise InvalidArgument("A half-open vault must need 2 stores or more, or each one holds the key.")

    @property
    def quorum(self) -> int:
        """How many stores must hold a write before it is acknowledged."""
        return min(self.needed + 1, self.total)
