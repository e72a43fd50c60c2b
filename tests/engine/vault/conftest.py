import pytest

from corevault_engine.stores import quorum
from tests.engine.vault.rig import DATASET, Faults


@pytest.fixture
def stores(tmp_path):
    return [tmp_path / f"store-{number}" for number in range(5)]


@pytest.fixture
def privacy():
    return "encrypted"


@pytest.fixture
def vault(make_vault, stores, privacy):
    return make_vault(stores, privacy=privacy)


@pytest.fixture
def data(vault):
    return vault.dataset(DATASET)


@pytest.fixture
def faults():
    with Faults() as faults:
        yield faults


@pytest.fixture
def impatient(monkeypatch):
    """Finds a frozen store in a second, not six."""
    monkeypatch.setattr(quorum, "PROBE_EVERY_SECONDS", 0.1)
    monkeypatch.setattr(quorum, "PROBE_SECONDS", 1.0)
