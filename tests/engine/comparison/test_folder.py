import zipfile
from dataclasses import replace

import numpy as np
import pytest

from corevault_engine.comparison import plot, sampling
from corevault_engine.comparison.folder import compare_folder
from corevault_engine.comparison.methods import format_method, network_method
from corevault_engine.errors import BadInput, NotFound
from tests.engine.comparison.samples import photograph, write

JPEG = format_method("JPEG", 90)


@pytest.fixture
def photos(tmp_path):
    return write(tmp_path, {f"{index}.png": photograph(index, 30 + 4 * index) for index in range(6)})


def test_methods_that_took_fewer_images_get_a_table_of_just_those(photos):
    small_only = replace(network_method("TT", 0.5), max_pixels=38 * 48)
    none = replace(format_method("WebP", 90), max_side=10)
    comparison = compare_folder(photos, [JPEG, small_only, none])
    whole, small = comparison.tables
    assert (whole.images, [row.method for row in whole.rows]) == (6, ["source files", "JPEG"])
    assert (small.images, [row.method for row in small.rows]) == (3, ["source files", "JPEG", "paper's TT"])
    assert small.rows[1].bytes_per_image == np.mean(
        [JPEG.encode(photograph(i, 30 + 4 * i))[0] for i in range(3)]
    )
    assert comparison.not_run == ["WebP"]

    left, right = plot.draw(comparison.tables).axes
    assert [len(axes.lines) for axes in (left, right)] == [2, 3]
    assert right.lines[2].get_xydata().tolist() == [[small.rows[2].share_of_raw, small.rows[2].psnr]]


def test_a_slow_method_stops_at_its_count(photos):
    tables = compare_folder(photos, [JPEG, replace(network_method("CP", 0.5), max_images=2)]).tables
    assert [table.images for table in tables] == [6, 2]


def test_time_limits_the_sample_unless_a_count_is_given(photos):
    assert compare_folder(photos, [JPEG], seconds=0).measured == 1
    assert compare_folder(photos, [JPEG], seconds=0, count=4).measured == 4
    assert compare_folder(photos, [JPEG], count=99).measured == 6


def test_other_files_are_counted_and_left_out(photos):
    write(photos, {"mask.png": np.eye(40, dtype=np.uint8)})
    for name in ("broken.png", "notes.txt", "LICENSE"):
        (photos / name).write_text("words")
    comparison = compare_folder(photos, [JPEG])
    assert (comparison.found, comparison.measured, comparison.kept_exact) == (8, 6, 1)
    assert [name for name, _ in comparison.refused] == ["broken.png"]


def test_a_folder_without_photographs_is_refused(tmp_path):
    with pytest.raises(NotFound):
        compare_folder(tmp_path / "missing", [JPEG])
    with pytest.raises(BadInput, match="no photograph"):
        compare_folder(tmp_path, [JPEG])
    with pytest.raises(BadInput, match="stores exact: 1"):
        compare_folder(write(tmp_path, {"mask.png": np.eye(40, dtype=np.uint8)}), [JPEG])


def test_a_sample_reaches_every_class_and_holds_few_bytes(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "sorted.zip", "w") as archive:
        for index in range(400):
            archive.writestr(f"class{index // 100}/{index}.png", bytes(10))
    chosen, total = sampling.sample(tmp_path / "sorted.zip", 40)
    assert (len(chosen), total, len({item.label for item in chosen})) == (40, 400, 4)
    monkeypatch.setattr(sampling, "BYTES_IN_FLIGHT", 100)
    assert sampling.sample(tmp_path / "sorted.zip", 40) == (chosen[:10], 400)
