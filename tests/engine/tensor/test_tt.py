import numpy as np
import pytest
from skimage import data
from tensorly.decomposition import tensor_train
from tensorly.random import random_tt

from corevault.tensor import tt_round, tt_svd
from corevault_engine.errors import BadInput
from tests.engine.tensor.samples import graded, noise


@pytest.mark.parametrize(
    ("tensor", "ranks"),
    [
        (data.astronaut()[::4, ::3].swapaxes(1, 2).astype(float), [1, 40, 50, 1]),
        (noise(4, 5, 3, 6, 2), [1, 3, 7, 99, 2, 1]),
        (graded((12, 12, 12), 0.05), [1, 9, 9, 1]),
    ],
)
def test_tt_svd_gives_tensorlys_train(tensor, ranks):
    ours, oracle = tt_svd(tensor, ranks=ranks), tensor_train(tensor, list(ranks))
    assert ours.rank == oracle.rank
    assert np.linalg.norm(ours.to_tensor() - oracle.to_tensor()) < 1e-12 * np.linalg.norm(tensor)
    for core in ours.factors[:-1]:
        basis = core.reshape(-1, core.shape[2])
        assert np.allclose(basis.T @ basis, np.eye(core.shape[2]), atol=1e-8)


def test_known_ranks_are_recovered():
    known = random_tt((6, 7, 8, 5), (1, 3, 4, 2, 1), random_state=0)
    assert tt_svd(known.to_tensor(), error=1e-10).rank == known.rank


def test_rounding_gives_what_tt_svd_gives():
    train = random_tt((6, 7, 8, 5), (1, 5, 9, 4, 1), random_state=0)
    before = train.to_tensor()
    for target in ({"ranks": [3, 4, 2]}, {"error": 0.01}, {"size": 150}):
        assert np.allclose(tt_round(train, **target).to_tensor(), tt_svd(before, **target).to_tensor())
    assert np.array_equal(train.to_tensor(), before)


def test_rounding_never_forms_the_tensor():
    halves = [np.full((1, 10, 2), 0.5), *[np.eye(2)[:, None].repeat(10, 1)] * 38, np.ones((2, 10, 1))]
    ones = tt_round(halves, error=1e-12)
    assert set(ones.rank) == {1}
    assert np.prod([core[0, 3, 0] for core in ones]) == pytest.approx(1)


@pytest.mark.parametrize("decompose", [tt_svd, lambda tensor, svd: tt_round(tt_svd(tensor), svd=svd)])
def test_another_svd_takes_every_step(decompose):
    def halved(matrix):
        u, s, vt = np.linalg.svd(matrix, full_matrices=False)
        return u, s / 2, vt

    tensor = noise(3, 4, 5)
    assert np.allclose(decompose(tensor, svd=halved).to_tensor(), tensor / 4)


@pytest.mark.parametrize(
    "cores",
    [
        [],
        7,
        [noise(1, 3, 1)],
        [noise(1, 3, 2), noise(3, 3, 1)],
        [noise(2, 3, 2), noise(2, 3, 2)],
        [noise(3, 2), noise(2, 3)],
        [noise(1, 3, 2), noise(2, 3, 1) * np.nan],
    ],
)
def test_rounding_refuses_what_is_no_train(cores):
    with pytest.raises(BadInput):
        tt_round(cores)
