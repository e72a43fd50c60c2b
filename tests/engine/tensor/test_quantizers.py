import numpy as np
import pytest
from skimage import data
from tensorly.random import random_cp

from corevault import tensor
from corevault_engine.errors import BadInput, InvalidArgument
from tests.engine.tensor.samples import noise, relative_error

both = pytest.mark.parametrize("quantize", [tensor.quantize_uniform, tensor.quantize_lloyd])


def squared_error(quantize, values):
    return np.mean((quantize(values).to_array() - values) ** 2)


def test_uniform_moves_no_value_by_more_than_half_a_step():
    values = noise(50, 40)
    quantized = tensor.quantize_uniform(values)
    assert np.abs(quantized.to_array() - values).max() <= np.ptp(values) / 510 * (1 + 1e-6)
    assert quantized.nbytes == values.size + 8


def test_lloyd_reaches_the_known_optimum_for_a_gaussian():
    panter_dite = np.sqrt(3) * np.pi / 2 / 256**2
    assert squared_error(tensor.quantize_lloyd, noise(200_000)) == pytest.approx(panter_dite, rel=0.1)


def test_lloyd_suits_a_tucker_core():
    core = tensor.tucker(data.astronaut()[::2, ::2], ranks=(80, 80, 3)).core
    assert squared_error(tensor.quantize_lloyd, core) < squared_error(tensor.quantize_uniform, core) / 100


def test_lloyd_keeps_256_distinct_values():
    values = np.arange(256.0).repeat(3) ** 3
    assert np.array_equal(tensor.quantize_lloyd(values).to_array(), values)


@both
@pytest.mark.parametrize("values", [[0.0], [[-2.5] * 9], 3])
def test_a_constant_comes_back(quantize, values):
    assert np.array_equal(quantize(values).to_array(), values)


@both
@pytest.mark.parametrize("values", [[], [np.nan], [1e300], [1e-300]])
def test_what_cannot_be_quantized_is_refused(quantize, values):
    with pytest.raises(BadInput):
        quantize(values)


@pytest.mark.parametrize("decompose", [tensor.tt_svd, tensor.ht_svd, tensor.tucker, tensor.cp])
def test_a_network_at_8_bits_takes_a_byte_a_number_and_little_error(decompose):
    image = data.astronaut()[::4, ::4].swapaxes(1, 2)
    network = decompose(image, size=image.size // 3)
    quantized = tensor.quantize(network)
    assert 0 < quantized.nbytes - tensor.storage(network) <= 3 * 1024 + 16
    assert type(quantized.to_network()) is type(network)
    assert 0 < relative_error(quantized, network.to_tensor()) < relative_error(network, image) / 3


def test_cp_weights_are_kept():
    network = random_cp((5, 6, 7), 3, normalise_factors=True, random_state=0)
    assert relative_error(tensor.quantize(network), network.to_tensor()) < 0.01


def test_storage_counts_are_those_of_table_1():
    values, shape = noise(6, 7, 8), (6, 7, 8)
    tree, ranks = ((0, 1), 2), {0: 2, 1: 3, 2: 4, (0, 1): 4}
    assert tensor.storage(tensor.cp(values, ranks=2)) == tensor.cp_storage(shape, 2) == 42
    assert (
        tensor.storage(tensor.tucker(values, ranks=(2, 3, 4)))
        == tensor.tucker_storage(shape, (2, 3, 4))
        == 89
    )
    assert tensor.storage(tensor.ht_svd(values, ranks=ranks)) == tensor.ht_storage(shape, tree, ranks) == 105
    assert tensor.storage(tensor.tt_svd(values, ranks=(2, 3))) == tensor.tt_storage(shape, (2, 3)) == 78
    with pytest.raises(BadInput, match="not ndarray"):
        tensor.storage(values)


@pytest.mark.parametrize("offset", [1000.1, -1000.1, 1e6])
def test_uniform_clips_nothing_of_a_narrow_range(offset):
    values = offset + np.linspace(0, 0.002, 1000)
    quantized = tensor.quantize_uniform(values)
    step = np.ptp(quantized.levels) / 255
    assert np.abs(quantized.to_array() - values).max() <= step / 2 * (1 + 1e-5)


def test_a_trains_own_ranks_give_its_storage():
    train = tensor.tt_svd(noise(6, 7, 8), error=0.5)
    assert tensor.tt_storage(train.shape, train.rank) == tensor.storage(train)


def test_storage_refuses_ranks_that_do_not_fit_the_shape():
    for count in (tensor.tt_storage, tensor.tucker_storage):
        with pytest.raises(InvalidArgument, match="ranks"):
            count((6, 7, 8), [2])
    with pytest.raises(InvalidArgument, match="ranks"):
        tensor.ht_storage((6, 7), (0, 1), {0: 2})
