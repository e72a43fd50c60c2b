"""The tests that test_ray.py runs inside its namespaces."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster

import corevault
import corevault.ray
from corevault._embedded import EmbeddedBackend
from examples import ray_ingest
from tests.samples import encoded, photo, write_folder

IP = shutil.which("ip", path=f"{os.environ['PATH']}:/usr/sbin:/sbin")


@pytest.fixture(scope="module", autouse=True)
def cluster(aws_credentials):
    """The head runs no tasks, so that all the work crosses to the other node."""
    up = json.loads(subprocess.check_output([IP, "-json", "link", "show", "up"]))
    assert [link["ifname"] for link in up if link] == ["lo"], "Run this through test_ray.py."
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory(prefix="ray") as scratch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_TMPDIR", scratch)
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
        node = {"node_ip_address": "127.0.0.1", "object_store_memory": 200 << 20}
        nodes = Cluster(
            initialize_head=True, head_node_args={**node, "num_cpus": 0, "include_dashboard": False}
        )
        try:
            nodes.add_node(num_cpus=2, **node)
            ray.init(nodes.address, _node_ip_address="127.0.0.1")
            assert len(ray.nodes()) == 2
            yield
        finally:
            ray.shutdown()
            nodes.shutdown()


def test_a_folder_goes_in_and_comes_back_by_pack(make_vault, tmp_path):
    files = {f"{'cat' if n % 2 else 'dog'}/{n} #1.png": photo(n, 48 + n, 64) for n in range(12)}
    folder = write_folder(tmp_path / "in", {**files, "cat/broken.png": b"not an image"})
    pets = make_vault().dataset("pets")
    with pytest.warns(UserWarning, match="1 refused"):
        report = ray_ingest.ingest(str(folder), pets)
    assert (report.cores + report.exact, report.refused[0].name) == (12, "cat/broken.png")
    assert report.lowest_psnr >= 40
    pets.put("grey.png", photo()[..., 0], 7, {"site": "a"})
    pets.put("none.png", photo(1))

    rows = corevault.ray.read(pets)
    expected = {sample.name: sample for sample in pets.scan(mode="rgb")}
    pets.put("later.png", photo(2))
    found = rows.take_all()
    assert sorted(row["name"] for row in found) == sorted(expected)
    for row in found:
        sample = expected[row["name"]]
        assert np.array_equal(row["image"], sample.pixels)
        assert row["label"] == (sample.label and str(sample.label))
        assert json.loads(row["metadata"]) == sample.metadata
    assert expected["cat/1 #1.png"].label == "cat"

    plan = pets._backend.plan(corevault.ray.Selection("pets"))
    tasks = corevault.ray._Source(pets._backend, plan, "rgb", "upright").get_read_tasks(200)
    assert [task.metadata.num_rows for task in tasks] == [part.images for part in plan.parts]


def test_a_copy_keeps_every_bit_and_label(make_vault):
    vault = make_vault()
    source, copy = vault.dataset("source"), vault.dataset("copy")
    deep = [photo(n, 30 + n, 40)[..., 0].astype(np.uint16) * 257 for n in range(3)]
    source.put_many((f"{n}", deep[n], label, {"n": n}) for n, label in enumerate([5, None, 0]))
    assert corevault.ray.write(corevault.ray.read(source, mode=None), copy).exact == 3
    for n, label in enumerate([5, None, 0]):
        assert copy.get(f"{n}").dtype == np.uint16
        assert np.array_equal(copy.get(f"{n}"), deep[n])
        assert (copy.info(f"{n}").label, copy.info(f"{n}").metadata) == (label, {"n": n})


class DiesOnce(EmbeddedBackend):
    """Its worker dies once the first images are stored, before Ray hears of it."""

    def __reduce__(self):
        return DiesOnce, super().__reduce__()[1]

    def put_many(self, dataset, items, options):
        died = Path(self.location, "died")
        if not died.exists():
            list(super().put_many(dataset, list(items)[:3], options))
            died.touch()
            os._exit(1)
        return super().put_many(dataset, items, options)


def test_a_retried_task_stores_nothing_twice(make_vault):
    vault = make_vault()
    ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])  # spares the worker this file's imports
    rows = ray.data.from_items(
        [{"name": f"{n}.png", "image": encoded(photo(n))} for n in range(8)], override_num_blocks=1
    )
    report = corevault.ray.write(rows, corevault.Dataset(DiesOnce(Path(vault._backend.location)), "pets"))
    assert (report.skipped, report.cores, len(vault.dataset("pets"))) == (3, 5, 8)
    before = vault.status()
    assert before.packs == 2
    assert corevault.ray.write(rows, vault.dataset("pets")).skipped == 8
    assert vault.status().stored_bytes == before.stored_bytes


def test_the_inference_example_agrees_with_classify(make_vault, tmp_path):
    import timm  # slow, and the other tests need none of these
    from timm.models._hub import save_for_hf

    from examples import ray_inference

    save_for_hf(timm.create_model("test_resnet", num_classes=7), tmp_path / "model", safe_serialization=True)
    pets = make_vault().dataset("pets")
    pets.put_many((f"{n}.png", photo(n, 60 + n, 80)) for n in range(5))
    found = ray_inference.predictions(pets, f"local-dir:{tmp_path / 'model'}").take_all()
    expected = {row.name: row.top[0] for row in pets.classify(str(tmp_path / "model"))}
    assert len(found) == 5
    for row in found:
        assert row["class"] == expected[row["name"]].index
        assert row["score"] == pytest.approx(expected[row["name"]].score, abs=1e-5)


def test_bad_input_is_refused_with_what_to_do(make_vault):
    pets = make_vault().dataset("pets")
    with pytest.raises(corevault.NotFound, match="no images"):
        corevault.ray.read(pets)
    with pytest.raises(corevault.InvalidArgument, match="Ray dataset and then"):
        corevault.ray.write(pets, ray.data.range(1))
    with pytest.raises(corevault.InvalidArgument, match="columns 'name' and 'image'"):
        corevault.ray.write(ray.data.range(1), pets)
    pets.put_many([("colour", photo()), ("deep", np.zeros((4, 4), np.uint16))])
    with pytest.raises(corevault.InvalidArgument, match="mode='rgb'"):
        corevault.ray.read(pets, mode=None).take_all()
