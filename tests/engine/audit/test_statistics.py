"""The statistics, against independent answers."""

import numpy as np
import pytest
from scipy.stats import entropy

from corevault_engine.audit import randomness
from corevault_engine.audit.controls import synthetic_image
from corevault_engine.audit.nmi import nmi_matrix
from corevault_engine.audit.pieces import Piece
from corevault_engine.audit.reassembly import contract, paper_cores, paper_heap, reassemble
from corevault_engine.audit.report import Finding
from corevault_engine.audit.significance import FALSE_ALARM_RATE, MAX_TESTS, corrected, linkage
from corevault_engine.dispersal import erasure
from corevault_engine.tensor.quantizers import quantize_uniform
from corevault_engine.tensor.tt import tt_svd
from tests.samples import photo, psnr


@pytest.fixture
def random():
    return np.random.default_rng(0)


def uniformity(datas):
    pieces = [Piece(0, data, block) for block, data in enumerate(datas)]
    return randomness.uniformity(pieces, randomness.byte_counts(pieces))


def test_nmi_agrees_with_its_definition():
    windows = np.array([photo(seed).ravel() for seed in range(3)])
    found = nmi_matrix(windows[:2], windows)
    for (i, j), value in np.ndenumerate(found):
        joint = np.histogram2d(windows[i], windows[j], 16, [(0, 256)] * 2)[0]
        apart = entropy(joint.sum(0)) + entropy(joint.sum(1))
        assert value == pytest.approx(2 * (apart - entropy(joint.ravel())) / apart)
    assert nmi_matrix(*np.zeros((2, 1, 64), np.uint8)) == 0


def test_permutation_p_values_are_uniform_under_the_null(random):
    ps = np.array([linkage(random.normal(size=(12, 12)), random).p for _ in range(600)])
    assert 0.025 < np.mean(ps <= 0.05) < 0.08
    assert 0.42 < np.mean(ps <= 0.5) < 0.58


def test_permutations_reach_the_corrected_threshold_and_ties_do_not(random):
    assert linkage(np.eye(30), random).p * MAX_TESTS <= FALSE_ALARM_RATE
    tied = linkage(np.ones((30, 30)), random)
    assert (tied.p, tied.picked) == (1, pytest.approx(1 / 30))


def test_holm_steps_down_and_skips_tests_that_do_not_apply():
    found = corrected([Finding("", "", p) for p in (0.0004, None, 0.0002, 0.0006, 0.5)])
    assert [f.corrected_p for f in found] == [pytest.approx(p) for p in (0.0012, None, 0.0008, 0.0012, 0.5)]
    assert [f.outcome for f in found] == ["pass", "n/a", "LEAK", "pass", "pass"]


@pytest.mark.parametrize("size", [2, 30, 3000])
def test_the_uniformity_bound_holds_at_any_size(random, size):
    assert np.mean([uniformity([random.bytes(size)]).p <= 0.05 for _ in range(200)]) <= 0.05


def test_a_bias_too_faint_for_one_piece_shows_in_a_store(random):
    values = random.integers(0, 256, (64, 8192), np.uint8)
    values[random.random(values.shape) < 0.0015] = 0
    found = uniformity(row.tobytes() for row in values)
    assert found.p < 1e-6
    assert "faintly" in found.evidence


def test_one_repeated_block_is_significant(random):
    first, second = random.bytes(1000), random.bytes(1000)
    assert randomness.repeated_blocks([Piece(0, first, 0), Piece(1, second, 0)]).p == 1
    assert randomness.repeated_blocks([Piece(0, first, 0), Piece(1, second + first[40:80], 0)]).p < 1e-9


@pytest.mark.parametrize(("needed", "total", "size"), [(3, 5, 1000), (1, 2, 1000), (31, 32, 140)])
def test_parity_shows_in_more_than_k_pieces_and_not_in_k(random, needed, total, size):
    blocks = [erasure.split(random.bytes(needed * size), needed, total) for _ in range(6)]
    assert randomness.parity(blocks).p < 1e-9
    assert randomness.parity([pieces[-needed:] for pieces in blocks]).p == 1


def test_the_papers_cores_contract_to_the_image():
    heap = paper_heap([paper_cores(photo(), 0.04)])
    assert psnr(photo(), contract(heap.formula, heap.images[0]).transpose(1, 2, 0)) > 28


def test_trial_contraction_works_where_shapes_say_nothing(random):
    images = [synthetic_image(random) for _ in range(12)]
    trains = [tt_svd(image.transpose(0, 2, 1), ranks=12).factors for image in images]
    heap = paper_heap([list(map(quantize_uniform, (b, a[0], c[..., 0]))) for a, b, c in trains])
    found, _ = reassemble(heap, random)
    assert (found.by_shape, found.shape.p) == (pytest.approx(1 / 144), 1)
    assert found.by_contraction >= 0.75
