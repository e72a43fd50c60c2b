import pytest

from tests.docs.reader import Reader


@pytest.fixture
def reader(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader() as reader:
        yield reader


@pytest.fixture
def small_model(reader):
    """A model's folder under the name of the manual's model, which spares a download and its arithmetic."""
    import timm
    from timm.models._hub import save_for_hf

    folder = reader.home / "timm/resnet18.a1_in1k"
    save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return folder
