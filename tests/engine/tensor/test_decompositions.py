"""What holds for every network."""

import numpy as np
import pytest
import tensorly
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage import data
from tensorly import decomposition

from corevault.tensor import cp, ht_svd, storage, tt_round, tt_svd, tucker
from corevault_engine.errors import BadInput, InvalidArgument
from tests.engine.tensor.samples import graded, noise, relative_error


def rounded(tensor, **target):
    return tt_round(tt_svd(tensor), **target)


by_svd = pytest.mark.parametrize("decompose", [tt_svd, rounded, ht_svd, tucker])
every = pytest.mark.parametrize("decompose", [tt_svd, rounded, ht_svd, tucker, cp])
shapes = st.lists(st.integers(1, 5), min_size=2, max_size=5)
quick = settings(max_examples=25, derandomize=True, deadline=None)


@every
@quick
@given(
    shape=shapes,
    error=st.sampled_from([0, 1e-9, 1e-3, 0.1, 0.5, 0.95]),
    decay=st.sampled_from([1, 0.3, 1e-3]),
)
def test_the_error_bound_holds(decompose, shape, error, decay):
    tensor = graded(shape, decay)
    assert relative_error(decompose(tensor, error=error), tensor) <= error + 1e-13


@every
@quick
@given(shape=shapes, spare=st.integers(0, 200))
def test_the_size_bound_holds(decompose, shape, spare):
    tensor = noise(*shape)
    size = storage(decompose(tensor, ranks=1)) + spare
    assert storage(decompose(tensor, size=size)) <= size


@every
def test_a_size_is_used_well(decompose):
    image = data.astronaut()[::8, ::6].swapaxes(1, 2)
    network = decompose(image, size=image.size // 3)
    assert 0.95 * image.size / 3 < storage(network) <= image.size / 3
    equal_ranks = (decompose(image, ranks=rank) for rank in range(40, 0, -1))
    rival = next(other for other in equal_ranks if storage(other) <= image.size / 3)
    assert relative_error(network, image) <= 1.03 * relative_error(rival, image)


@pytest.mark.parametrize("decompose", [tt_svd, rounded, ht_svd])
def test_a_size_is_used_well_at_a_high_order(decompose):
    assert 3500 < storage(decompose(noise(*[2] * 14), size=4096)) <= 4096


@by_svd
def test_an_error_allowance_is_used_well(decompose):
    image = data.astronaut()[::4, ::4].swapaxes(1, 2)
    assert 0.04 < relative_error(decompose(image, error=0.05), image) <= 0.05


@by_svd
@pytest.mark.parametrize("error", [1e-2, 1e-4, 1e-6, 1e-8, 1e-10, 1e-12])
def test_an_ill_conditioned_tensor_is_cut_as_lapack_cuts_it(decompose, error):
    hilbert = 1 / (1 + np.indices((30, 20, 25)).sum(axis=0))
    network = decompose(hilbert, error=error)
    by_lapack = decompose(hilbert, error=error, svd=lambda matrix: np.linalg.svd(matrix, full_matrices=False))
    assert relative_error(network, hilbert) <= error
    assert storage(network) == storage(by_lapack)


@every
@pytest.mark.parametrize("scale", [1e-250, 1e250])
@pytest.mark.parametrize("target", [{"error": 0.3}, {"size": 70}])
def test_scale_changes_nothing(decompose, scale, target):
    tensor = graded((6, 5, 4), 0.6)
    expected = decompose(tensor, **target).to_tensor()
    assert np.allclose(decompose(tensor * scale, **target).to_tensor() / scale, expected, atol=1e-5)


@every
@pytest.mark.parametrize("target", [{}, {"error": 0.1}, {"ranks": 2}, {"size": 50}])
@pytest.mark.parametrize("value", [0, 7])
def test_a_constant_tensor_comes_back(decompose, target, value):
    assert np.allclose(decompose(np.full((3, 4, 5), value, np.uint8), **target).to_tensor(), value)


@every
def test_with_no_target_nothing_is_lost_or_changed(decompose):
    tensor = noise(3, 4, 2, 5)
    assert relative_error(decompose(tensor), tensor) < 1e-13
    assert np.array_equal(tensor, noise(3, 4, 2, 5))


def test_tucker_recovers_its_ranks_and_is_near_tensorlys_optimum():
    known = tensorly.random.random_tucker((9, 8, 7), (4, 3, 2), full=True, random_state=0)
    assert tucker(known, error=1e-9).rank == (4, 3, 2)
    image = data.astronaut()[::8, ::8].astype(float)
    optimum = relative_error(decomposition.tucker(image, (20, 15, 2)), image)
    assert relative_error(tucker(image, ranks=(20, 15, 2)), image) == pytest.approx(optimum, rel=0.03)


def test_cp_recovers_its_rank():
    known = tensorly.cp_to_tensor((None, [noise(length, 3) for length in (9, 6, 8, 7)]))
    network = cp(known, error=1e-5)
    assert network.rank == 3
    assert relative_error(network, known) <= 1e-5


def test_cp_fits_an_image_as_well_as_tensorly():
    image = data.astronaut()[::8, ::8].astype(float)
    oracle = decomposition.parafac(image, 20, init="random", random_state=0)
    ours = relative_error(cp(image, ranks=20), image)
    assert ours < 1.02 * relative_error(oracle, image)
    assert ours < relative_error(cp(image, ranks=20, sweeps=0), image)


@every
@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        ([[1, np.nan]], "NaN"),
        ([[1, np.inf]], "infinity"),
        (np.zeros((3, 0, 2)), "empty"),
        ([1, 2, 3], "at least 2 modes"),
        (5, "at least 2 modes"),
        ([[1, 2], [3]], "rectangular"),
        ([[1j, 2]], "real numbers"),
        ("text", "real numbers"),
    ],
)
def test_a_bad_tensor_is_refused(decompose, tensor, message):
    with pytest.raises(BadInput, match=message):
        decompose(tensor, error=0.1)


@every
@pytest.mark.parametrize(
    ("target", "message"),
    [
        ({"error": 0.1, "ranks": 2}, "only one"),
        ({"error": -1}, "relative"),
        ({"error": float("nan")}, "relative"),
        ({"error": 40}, "relative"),
        ({"ranks": 0}, "positive"),
        ({"ranks": 1.5}, "positive"),
        ({"ranks": [2] * 9}, "of them"),
        ({"size": 0.5}, "counts the numbers"),
        ({"size": 5}, "Even at rank 1"),
    ],
)
def test_a_bad_target_is_refused(decompose, target, message):
    with pytest.raises(InvalidArgument, match=message):
        decompose(noise(3, 4, 5), **target)


@pytest.mark.parametrize("decompose", [tt_svd, ht_svd, tucker, cp])
def test_a_tensor_whose_norm_overflows_is_refused(decompose):
    with pytest.raises(BadInput, match="Scale it down"):
        decompose(np.full((9, 9, 9), -1e307), error=0.1)
