import numpy as np
import pytest
from tensorly.decomposition import tensor_train

from corevault.tensor import HTTensor, ht_svd
from corevault_engine.errors import BadInput, InvalidArgument
from tests.engine.tensor.samples import graded, noise, relative_error

TREE = ((3, 0), (1, 2))
FRAMES = [noise(5, 2), noise(6, 3), noise(7, 4), noise(8, 3)]
TRANSFERS = {TREE: noise(5, 5, 1), (3, 0): noise(3, 2, 5), (1, 2): noise(3, 4, 5)}


def test_a_network_contracts_as_its_definition_says():
    expected = np.einsum("ia,jb,kc,ld,uvz,dau,bcv->ijkl", *FRAMES, *TRANSFERS.values(), optimize=True)
    assert np.allclose(HTTensor(TREE, FRAMES, TRANSFERS).to_tensor(), expected)


def test_known_ranks_are_recovered():
    known = HTTensor(TREE, FRAMES, TRANSFERS)
    assert ht_svd(known.to_tensor(), tree=TREE, error=1e-10).ranks == known.ranks
    assert relative_error(ht_svd(known.to_tensor(), tree=TREE, ranks=known.ranks), known.to_tensor()) < 1e-12


@pytest.mark.parametrize("tree", [((((0, 1), 2), 3), 4), (4, (3, (2, (1, 0)))), ((2, (4, 0)), (3, 1))])
def test_the_error_bound_holds_over_any_tree(tree):
    tensor = graded((4, 5, 3, 6, 4), 0.4)
    network = ht_svd(tensor, tree=tree, error=0.1)
    assert network.tree == tree
    assert 0.05 < relative_error(network, tensor) <= 0.1


def test_a_chain_with_whole_leaves_is_tensorlys_train():
    tensor = noise(4, 5, 6, 7)
    ranks = {0: 4, 1: 5, 2: 6, 3: 7, (0, 1): 9, ((0, 1), 2): 3}
    chain = ht_svd(tensor, tree=(((0, 1), 2), 3), ranks=ranks)
    assert np.allclose(chain.to_tensor(), tensor_train(tensor, [1, 4, 9, 3, 1]).to_tensor())


@pytest.mark.parametrize("tree", [(0, 1), ((0, 1), 1), (0, 1, 2), [[0, 1], 2], ((0, 1), 3), 0, ((0, 1), "2")])
def test_a_bad_tree_is_refused(tree):
    with pytest.raises(InvalidArgument, match="tree"):
        ht_svd(noise(2, 3, 4), tree=tree)


def test_ranks_must_name_every_node():
    with pytest.raises(InvalidArgument, match="each of the nodes"):
        ht_svd(noise(2, 3, 4), ranks={0: 1, 1: 1, 2: 1})


@pytest.mark.parametrize(
    ("frames", "transfers"),
    [
        (FRAMES, {TREE: TRANSFERS[TREE]}),
        (FRAMES, TRANSFERS | {TREE: noise(5, 5, 2)}),
        (FRAMES, TRANSFERS | {(3, 0): noise(2, 3, 5)}),
        ([noise(5), *FRAMES[1:]], TRANSFERS),
        ([FRAMES[0] * np.nan, *FRAMES[1:]], TRANSFERS),
    ],
)
def test_cores_that_do_not_fit_are_refused(frames, transfers):
    with pytest.raises(BadInput):
        HTTensor(TREE, frames, transfers)
