"""What all four networks share: a list of cores, which can be counted and quantized."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from corevault_engine.errors import BadInput
from corevault_engine.tensor.arrays import Array, norm
from corevault_engine.tensor.ht import HTTensor, Pair
from corevault_engine.tensor.quantizers import LEVELS, Quantized, quantize_lloyd, quantize_uniform

Network: TypeAlias = TTTensor | HTTensor | TuckerTensor | CPTensor
Assemble = Callable[[list[Array]], Network]

LLOYD_TABLE_BYTES = 4 * LEVELS


@dataclass(frozen=True)
class QuantizedNetwork:
    cores: list[Quantized]
    _assemble: Assemble

    @property
    def nbytes(self) -> int:
        return sum(core.nbytes for core in self.cores)

    def to_network(self) -> Network:
        return self._assemble([core.to_array() for core in self.cores])

    def to_tensor(self) -> Array:
        tensor: Array = self.to_network().to_tensor()
        return tensor


def storage(network: Network) -> int:
    """The numbers that a network stores, as the paper's Table 1 counts them."""
    return sum(core.size for core in _take_apart(network)[0])


def quantize(network: Network) -> QuantizedNetwork:
    """Every core at 8 bits: uniformly, or by Lloyd's algorithm where that pays for its table."""
    cores, assemble = _take_apart(network)
    return QuantizedNetwork([_quantize_core(core) for core in cores], assemble)


def _quantize_core(core: Array) -> Quantized:
    uniform = quantize_uniform(core)
    if core.size <= LLOYD_TABLE_BYTES:
        return uniform
    lloyd = quantize_lloyd(core)
    # Spent on finer steps instead, the table would halve the error for each bit that it adds to a value.
    price = 2 ** (8 * lloyd.table.nbytes / core.size)
    return lloyd if norm(lloyd.to_array() - core) * price < norm(uniform.to_array() - core) else uniform


def _take_apart(network: Network) -> tuple[list[Array], Assemble]:
    if isinstance(network, HTTensor):
        return [*network.frames, *network.transfers.values()], partial(_ht, list(network.transfers))
    if isinstance(network, TTTensor):
        return list(network.factors), TTTensor
    if isinstance(network, TuckerTensor):
        return [network.core, *network.factors], _tucker
    if isinstance(network, CPTensor):
        return [network.factors[0] * network.weights, *network.factors[1:]], _cp
    raise BadInput(f"Give a TTTensor, HTTensor, TuckerTensor or CPTensor, not {type(network).__name__}.")


def _ht(pairs: list[Pair], cores: list[Array]) -> HTTensor:
    order = len(pairs) + 1
    return HTTensor(pairs[-1], cores[:order], dict(zip(pairs, cores[order:], strict=True)))


def _tucker(cores: list[Array]) -> TuckerTensor:
    return TuckerTensor((cores[0], cores[1:]))


def _cp(cores: list[Array]) -> CPTensor:
    return CPTensor((None, cores))
