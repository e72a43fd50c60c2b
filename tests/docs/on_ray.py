"""ray.md, which test_examples.py runs inside namespaces."""

import pyarrow.parquet

from tests.client.on_ray import cluster  # noqa: F401
from tests.docs.reader import PHOTOS


def test_ray(reader, small_model):
    reader.make_vault()
    reader.places["resnet18.a1_in1k"] = f"local-dir:{small_model}"
    reader.follow("ray.md")
    assert reader.names["vault"].dataset("copy").names() == ["val/dog/1.png", "val/dog/2.png"]
    assert set(pyarrow.parquet.read_table("predictions")["name"].to_pylist()) == set(PHOTOS)
