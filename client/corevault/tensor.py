"""Tensor networks of any order: TT, Hierarchical Tucker, Tucker and CP, and their 8-bit quantizers."""

from corevault_engine.tensor.cp import cp, cp_storage
from corevault_engine.tensor.ht import HTTensor, ht_storage, ht_svd
from corevault_engine.tensor.networks import QuantizedNetwork, quantize, storage
from corevault_engine.tensor.quantizers import Quantized, quantize_lloyd, quantize_uniform
from corevault_engine.tensor.tt import tt_round, tt_storage, tt_svd
from corevault_engine.tensor.tucker import tucker, tucker_storage

__all__ = [
    "HTTensor",
    "Quantized",
    "QuantizedNetwork",
    "cp",
    "cp_storage",
    "ht_storage",
    "ht_svd",
    "quantize",
    "quantize_lloyd",
    "quantize_uniform",
    "storage",
    "tt_round",
    "tt_storage",
    "tt_svd",
    "tucker",
    "tucker_storage",
]
