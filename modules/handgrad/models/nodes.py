"""A grown tree as compact arrays, and the traversal from the root to a leaf."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from handgrad.data.threads import count_threads, map_in_threads
from handgrad.models.ranks import expand_ranges

LEAF = -1
MAX_TRAVERSAL_PATHS = 64_000  # samples × trees that descend together
MAX_TRAVERSAL_NODES = 100_000
LEVELS_PER_CHECK = 5  # removing the finished paths costs as much as descending one level


class Tree(NamedTuple):
    """Nodes are in breadth-first order. Split k, from 0, has the children 2k + 1 and 2k + 2."""

    feature: np.ndarray  # (nodes,) the column that the node compares, or LEAF
    threshold: np.ndarray  # (splits,) a sample goes left when x[feature] ≤ threshold
    gap: np.ndarray  # (splits,) the distance between the training values on either side of it
    gain: np.ndarray  # (splits,) its fraction of the tree's total decrease in impurity
    sample_count: np.ndarray  # (leaves,) distinct training samples
    weight: np.ndarray  # (leaves,) their total weight: bootstrap draws, or class weights
    # A leaf stores only its nonzero outputs, so a pure leaf has one, whatever the class count.
    output_count: np.ndarray  # (leaves,)
    output: np.ndarray  # (entries,) the class index, or 0 for regression
    value: np.ndarray  # (entries,) the class's fraction, or the mean

    @classmethod
    def from_nodes(cls, weight: np.ndarray, impurity: np.ndarray, **fields: np.ndarray) -> "Tree":
        """`weight` and `impurity` are (nodes,). The other fields are as stored."""
        is_leaf, total = fields["feature"] == LEAF, weight * impurity
        gain = np.maximum(total[~is_leaf] - total[1::2] - total[2::2], 0)
        fields["gain"] = (gain / (gain.sum() or 1)).astype(np.float32)
        fields["gap"] = np.minimum(fields["gap"], np.finfo(np.float32).max).astype(np.float32)
        fields["weight"] = weight[is_leaf]
        for name in ("feature", "sample_count", "weight", "output_count", "output"):
            fields[name] = fields[name].astype(
                np.min_scalar_type(-2 - int(fields[name].max(initial=0)))
            )
        return cls(**fields)

    @classmethod
    def from_format_1(cls, state: Mapping[str, Tensor], prefix: str) -> "Tree":
        """Format 1 stored every field for every node, and `value` as (nodes, outputs)."""
        names = ("feature", "threshold", "gap", "value", "rows", "impurity")
        feature, threshold, gap, value, rows, impurity = (
            state[prefix + name].numpy(force=True) for name in names
        )
        is_leaf = feature == LEAF
        leaf, output = value[is_leaf].nonzero()
        return cls.from_nodes(
            rows,
            impurity,
            feature=feature,
            threshold=threshold[~is_leaf].astype(np.float64),
            gap=gap[~is_leaf],
            sample_count=rows[is_leaf],
            output_count=np.bincount(leaf, minlength=is_leaf.sum()),
            output=output,
            value=value[is_leaf][leaf, output].astype(np.float64),
        )


def concatenate_trees(trees: Sequence[Tree]) -> Tree:
    return Tree._make(map(np.concatenate, zip(*trees, strict=True)))


def pack_trees(trees: Sequence[Tree]) -> dict[str, Tensor]:
    """Return one tensor for each field, and `sizes`, (trees, fields). Many tensors save slowly."""
    arrays = concatenate_trees(trees)._asdict() if trees else {}
    arrays["sizes"] = np.array([list(map(len, tree)) for tree in trees], dtype=np.int64)
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def unpack_trees(state: Mapping[str, Tensor]) -> list[Tree]:
    if "sizes" not in state:  # format 1 has the keys 0.feature, 0.threshold, ..., 1.feature, ...
        count = sum(key.endswith(".feature") for key in state)
        return [Tree.from_format_1(state, f"{index}.") for index in range(count)]
    columns = [
        [part.numpy(force=True) for part in state[name].split(sizes.tolist())]
        for name, sizes in zip(Tree._fields, state["sizes"].t(), strict=False)
    ]
    return list(map(Tree._make, zip(*columns, strict=True)))


def add_predictions(
    total: np.ndarray, trees: Sequence[Tree], x: np.ndarray, mask: np.ndarray | None = None
) -> None:
    """Add each tree's outputs for x, (m, features), to `total`, (m, outputs).

    With `mask`, (trees, m), a tree predicts only the samples where it is True.
    """
    is_used = np.broadcast_to(True, (len(trees), len(x))) if mask is None else mask
    for group in _group_trees(trees):
        _TraversalTable(trees[group]).add_predictions(total, x, is_used[group])


def _group_trees(trees: Sequence[Tree]) -> Iterator[slice]:
    size = 1 + MAX_TRAVERSAL_NODES // max((len(tree.feature) for tree in trees), default=1)
    return (slice(start, start + size) for start in range(0, len(trees), size))


class _TraversalTable:
    """The nodes of several trees in one table. A leaf is its own left child."""

    def __init__(self, trees: Sequence[Tree]) -> None:
        self.trees = concatenate_trees(trees)
        self.roots = np.cumsum([0] + [len(tree.feature) for tree in trees[:-1]])
        is_leaf = self.trees.feature == LEAF
        splits = np.flatnonzero(~is_leaf)
        self.feature = np.maximum(self.trees.feature, 0, dtype=np.intp)
        self.threshold = np.full(len(is_leaf), np.inf)
        self.threshold[splits] = self.trees.threshold
        self.left = np.arange(len(is_leaf))
        roots_so_far = np.arange(1, len(trees) + 1).repeat([len(tree.gap) for tree in trees])
        self.left[splits] = 2 * np.arange(len(splits)) + roots_so_far
        self.leaf_index = is_leaf.cumsum() * is_leaf - 1  # −1 for a split
        self.entry_stops = self.trees.output_count.cumsum()

    def add_predictions(self, total: np.ndarray, x: np.ndarray, mask: np.ndarray) -> None:
        def add_chunk(chunk: slice) -> None:
            sample, tree = mask[:, chunk].T.nonzero()
            self.add_leaf_values(total[chunk], sample, self.find_leaves(x[chunk], sample, tree))

        step = max(1, MAX_TRAVERSAL_PATHS // len(self.roots))
        chunks = [slice(start, start + step) for start in range(0, len(x), step)]
        map_in_threads(add_chunk, chunks, count_threads(len(chunks), 1))

    def find_leaves(self, x: np.ndarray, sample: np.ndarray, tree: np.ndarray) -> np.ndarray:
        """Return the leaf at the end of each path, which is a row of x and a tree."""
        leaves, path = np.empty_like(sample), np.arange(len(sample))
        node, offset = self.roots[tree], sample * x.shape[1]
        while len(path):
            for _ in range(LEVELS_PER_CHECK):
                goes_right = x.take(offset + self.feature.take(node)) > self.threshold.take(node)
                node = self.left.take(node) + goes_right
            leaves[path] = reached = self.leaf_index.take(node)
            unfinished = np.flatnonzero(reached < 0)
            path, node, offset = (
                path.take(unfinished),
                node.take(unfinished),
                offset.take(unfinished),
            )
        return leaves

    def add_leaf_values(self, total: np.ndarray, sample: np.ndarray, leaf: np.ndarray) -> None:
        if len(self.trees.value) == len(self.entry_stops) and self.trees.output_count.all():
            entry = leaf  # every leaf is pure
        else:
            counts = self.trees.output_count[leaf]
            sample, entry = sample.repeat(counts), expand_ranges(self.entry_stops[leaf], counts)
        index = sample * total.shape[1] + self.trees.output.take(entry)
        np.add.at(total.reshape(-1), index, self.trees.value.take(entry))
