"""Hierarchical Tucker networks over any binary tree of the modes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from corevault_engine.errors import BadInput, InvalidArgument
from corevault_engine.tensor.arrays import Array, real_array, real_tensor, unfold
from corevault_engine.tensor.truncation import Svd, Truncation, check_target, ranks_within, singular_values

# A mode's number, or a pair of trees: ((0, 1), (2, 3)). A node is named by its subtree.
Tree: TypeAlias = "int | tuple[Tree, Tree]"
Pair: TypeAlias = "tuple[Tree, Tree]"


class HTTensor:
    """`frames[mode]` has the shape (n[mode], rank of that leaf).

    `transfers[left, right]` has the shape (rank of left, rank of right, rank of the pair),
    and the root's rank is 1. `shape` is the full tensor's, and `ranks` maps every node to its rank.
    """

    def __init__(self, tree: Pair, frames: Sequence[ArrayLike], transfers: Mapping[Pair, ArrayLike]) -> None:
        _check_tree(tree, len(frames))
        pairs = _pairs(tree)
        if set(transfers) != set(pairs):
            raise BadInput(f"The tree needs a transfer tensor for each of {pairs}, not {list(transfers)}.")
        self.tree = tree
        self.frames = [real_array(frame, f"Frame {mode}", order=2) for mode, frame in enumerate(frames)]
        self.transfers = {pair: real_array(transfers[pair], f"Transfer {pair}", order=3) for pair in pairs}
        self.shape = tuple(len(frame) for frame in self.frames)
        self.ranks: dict[Tree, int] = {mode: frame.shape[1] for mode, frame in enumerate(self.frames)}
        for pair, transfer in self.transfers.items():
            self.ranks[pair] = 1 if pair == tree else transfer.shape[2]
            expected = (self.ranks[pair[0]], self.ranks[pair[1]], self.ranks[pair])
            if transfer.shape != expected:
                raise BadInput(f"Transfer {pair} has the shape {transfer.shape}, but needs {expected}.")

    def to_tensor(self) -> Array:
        # From the root down, so that no step holds a node's basis, which can dwarf the tensor.
        tensor = np.ones(1)
        nodes: list[Tree] = [self.tree]
        for pair in reversed(self.transfers):
            tensor = np.tensordot(tensor, self.transfers[pair], (nodes.index(pair), 2))
            nodes.remove(pair)
            nodes += pair
        for mode, frame in enumerate(self.frames):
            tensor = np.tensordot(tensor, frame, (nodes.index(mode), 1))
            nodes.remove(mode)
        return tensor

    def __repr__(self) -> str:
        return f"HTTensor(shape={self.shape}, tree={self.tree}, ranks={self.ranks})"


def ht_storage(shape: Sequence[int], tree: Pair, ranks: Mapping[Tree, int]) -> int:
    """The numbers in a network with these ranks, given for every node below the root."""
    _check_tree(tree, len(shape))
    _check_ranks(ranks, tree)
    transfers = (
        ranks[pair[0]] * ranks[pair[1]] * (1 if pair == tree else ranks[pair]) for pair in _pairs(tree)
    )
    return sum(length * ranks[mode] for mode, length in enumerate(shape)) + sum(transfers)


def ht_svd(
    tensor: ArrayLike,
    *,
    tree: "Pair | None" = None,
    error: float | None = None,
    ranks: int | Mapping[Tree, int] | None = None,
    size: int | None = None,
    svd: Svd | None = None,
) -> HTTensor:
    """Truncate from the leaves to the root, over `tree` or else a balanced one.

    The targets are those of `tt_svd`; `ranks` is one number, or one for each node below the root.
    """
    check_target(error, ranks, size)
    core = real_tensor(tensor)
    shape = core.shape
    root = _balanced(range(len(shape))) if tree is None else tree
    _check_tree(root, len(shape))
    nodes = _below(root)
    if size is not None:
        ranks = _ranks_within(size, core, root, nodes)
    if isinstance(ranks, Mapping):
        _check_ranks(ranks, root)
    limits = [ranks[node] for node in nodes] if isinstance(ranks, Mapping) else ranks
    truncation = Truncation(len(nodes), error, limits, svd)

    frames, transfers = [], {}
    axes: list[Tree] = list(range(len(shape)))
    for node in nodes:
        merged = [axes.index(child) for child in (node if isinstance(node, tuple) else [node])]
        basis, rest = truncation.split(unfold(core, *merged))
        if isinstance(node, tuple):
            transfers[node] = basis.reshape(core.shape[merged[0]], core.shape[merged[1]], -1)
        else:
            frames.append(basis)
        others = [axis for axis in range(core.ndim) if axis not in merged]
        core = rest.reshape(-1, *(core.shape[axis] for axis in others))
        axes = [node, *(axes[axis] for axis in others)]
    transfers[root] = unfold(core, axes.index(root[0]))[:, :, None]
    return HTTensor(root, frames, transfers)


def _ranks_within(size: int, tensor: Array, root: Pair, nodes: list[Tree]) -> dict[Tree, int]:
    # The root's two children split the modes alike, so they share one rank.
    free = [node for node in nodes if node != root[1]]
    bonds = {node: bond for bond, node in enumerate(free)} | {root[1]: free.index(root[0])}
    frames = [(length, [bonds[mode]]) for mode, length in enumerate(tensor.shape)]
    transfers = [(1, [bonds[node] for node in (*pair, pair) if node != root]) for pair in _pairs(root)]
    spectra = [singular_values(unfold(tensor, *_modes(node))) for node in free]
    ranks = ranks_within(size, spectra, frames + transfers)
    return {node: ranks[bond] for node, bond in bonds.items()}


def _balanced(modes: range) -> Pair:
    middle = (len(modes) + 1) // 2
    left, right = (
        half[0] if len(half) == 1 else _balanced(half) for half in (modes[:middle], modes[middle:])
    )
    return left, right


def _pairs(tree: Tree) -> list[Pair]:
    """The inner nodes, children before their parent."""
    return [*_pairs(tree[0]), *_pairs(tree[1]), tree] if isinstance(tree, tuple) else []


def _below(root: Pair) -> list[Tree]:
    """Every other node, children before their parent."""
    return [*sorted(_modes(root)), *_pairs(root)[:-1]]


def _modes(tree: Tree) -> Iterator[int]:
    if isinstance(tree, tuple) and len(tree) == 2:
        yield from _modes(tree[0])
        yield from _modes(tree[1])
    elif isinstance(tree, int):
        yield tree
    else:
        raise InvalidArgument(f"A node of a tree is a mode's number or a tuple of two nodes, not {tree!r}.")


def _check_ranks(ranks: Mapping[Tree, int], root: Pair) -> None:
    nodes = _below(root)
    if set(ranks) - {root} != set(nodes):
        raise InvalidArgument(f"ranks needs an entry for each of the nodes {nodes}, not {list(ranks)}.")


def _check_tree(tree: Tree, order: int) -> None:
    if order < 2 or sorted(_modes(tree)) != list(range(order)):
        raise InvalidArgument(f"The tree {tree!r} must pair up the {order} modes, from 0, naming each once.")
