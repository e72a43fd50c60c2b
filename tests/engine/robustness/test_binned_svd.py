import numpy as np
import pytest
from skimage import data

from corevault.robustness import DEFENCES, RESIDUAL_THRESHOLD, residual, robust_svd
from corevault_engine.errors import BadInput, InvalidArgument
from corevault_engine.tensor.tt import tt_round, tt_svd
from tests.engine.robustness.samples import matrix_with, perturbed


def test_follows_algorithm_1_on_a_worked_example():
    # The tails are 1, 0.6, 0.35, 0.15, 0.07 and 0.02; the bins' edges are 0, 0.05, 0.2 and 0.8.
    matrix = np.diag([40.0, 25, 20, 8, 5, 2])
    u, values, vt = robust_svd(matrix, alpha=0.05, beta=np.log(4), truncate=False)
    half = np.sqrt(0.5)
    vectors = [[0, half, half, 0, 0, 0], [1, 0, 0, 0, 0, 0], [0, 0, 0, half, half, 0], [0, 0, 0, 0, 0, 1]]
    np.testing.assert_allclose(values, [45, 40, 13, 2])
    np.testing.assert_allclose(u.T, vectors)
    np.testing.assert_allclose(vt, vectors)
    np.testing.assert_allclose(robust_svd(matrix, alpha=0.05, beta=np.log(4))[1], [45, 40, 13])


def test_narrow_bins_give_the_plain_svd():
    matrix = matrix_with([9, 5, 2, 1], 12, 7)
    u, values, vt = robust_svd(matrix)
    np.testing.assert_allclose(u * values @ vt, matrix, atol=1e-12)


def test_merged_vectors_are_orthonormal_and_do_not_depend_on_lapacks_signs(monkeypatch):
    matrix = np.random.default_rng(0).normal(size=(60, 80))
    u, values, vt = robust_svd(matrix, beta=0.3)
    assert len(values) < 15
    np.testing.assert_allclose(u.T @ u, np.eye(len(values)), atol=1e-12)
    np.testing.assert_allclose(vt @ vt.T, np.eye(len(values)), atol=1e-12)
    left, middle, right = np.linalg.svd(matrix, full_matrices=False)
    signs = (-1) ** np.arange(60)
    monkeypatch.setattr(np.linalg, "svd", lambda *_, **__: (left * signs, middle, right * signs[:, None]))
    np.testing.assert_allclose(robust_svd(matrix, beta=0.3)[0], u)


def test_stands_in_for_the_svd_of_tt_svd_and_tt_rounding():
    tensor = data.astronaut()[::4, ::4].swapaxes(1, 2)
    plain = tt_svd(tensor)
    for train in (tt_svd(tensor, svd=robust_svd), tt_round(plain, svd=robust_svd)):
        assert train.rank[1] < plain.rank[1]
        assert 0 < np.linalg.norm(train.to_tensor() - tensor) < 0.05 * np.linalg.norm(tensor)


def test_the_residual_flags_a_smooth_image_once_it_is_perturbed():
    smooth = DEFENCES["gaussian"](data.rocket()[:299, :299])
    assert residual(smooth) < RESIDUAL_THRESHOLD < residual(perturbed(smooth, 10))
    assert residual(np.zeros((20, 20), np.uint8)) == 0


@pytest.mark.parametrize("options", [{"alpha": 0}, {"alpha": 1}, {"beta": -0.03}, {"beta": np.nan}])
def test_refuses_bins_that_make_no_sense(options):
    with pytest.raises(InvalidArgument):
        robust_svd(np.eye(3), **options)


def test_refuses_what_is_no_matrix():
    with pytest.raises(BadInput):
        robust_svd(np.ones((2, 2, 2)))
