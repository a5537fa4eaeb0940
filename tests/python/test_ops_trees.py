"""TreeEnsemble, TreeEnsembleClassifier and TreeEnsembleRegressor."""

import operator

import numpy as np
import pytest
from onnx.numpy_helper import from_array

from attribute_nodes import agree, refused

X = np.float32([[0], [1]])
TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
VOTES = {
    "target_treeids": [0, 0],
    "target_nodeids": [2, 1],
    "target_ids": [0, 0],
    "target_weights": [1.0, 2.0],
}


def indicators(modes, splits, missing):
    """A TreeEnsemble with a tree and a target for each test, which gives 1 where that holds."""
    count = len(modes)
    return {
        "version": 5,
        "n_targets": count,
        "tree_roots": range(count),
        "nodes_modes": from_array(np.uint8(modes)),
        "nodes_splits": from_array(splits),
        "nodes_featureids": [0] * count,
        "nodes_missing_value_tracks_true": [missing] * count,
        "nodes_trueleafs": [1] * count,
        "nodes_falseleafs": [1] * count,
        "nodes_truenodeids": range(count),
        "nodes_falsenodeids": [count] * count,
        "leaf_targetids": [*range(count), 0],
        "leaf_weights": from_array(np.array([1] * count + [0], splits.dtype)),
    }


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("missing", [0, 1])
@pytest.mark.parametrize("mode", range(6))
def test_comparisons_are_exact(mode, missing, dtype):
    splits = np.float64([-np.inf, -1e300, -0.1, -0.0, 1e-300, 0.1, 1, 1e300, np.inf, np.nan])
    with np.errstate(over="ignore"):
        near = splits.astype(dtype)
    x = np.concatenate([near, np.nextafter(near, dtype(-np.inf)), np.nextafter(near, dtype(np.inf))])[:, None]
    expected = np.where(np.isnan(x), missing, TESTS[mode](x, splits)).astype(dtype)
    agree("TreeEnsemble", x, expected=[expected], **indicators([mode] * len(splits), splits, missing))


@pytest.mark.parametrize("missing", [0, 1])
def test_membership(missing):
    sets = [[7, 1, 4, 4, 9], [], [2]]
    members = from_array(np.float32([value for one in sets for value in [*one, np.nan]]))
    x = np.float32([*range(11), np.nan])[:, None]
    expected = np.where(np.isnan(x), missing, np.hstack([np.isin(x, one) for one in sets])).astype(np.float32)
    trees = indicators([6] * 3, np.zeros(3, np.float32), missing)
    agree("TreeEnsemble", x, expected=[expected], membership_values=members, **trees)


@pytest.mark.parametrize(
    ("function", "totals"),
    [
        ("SUM", [[4, -2], [4, 0]]),
        ("AVERAGE", [[2, -1], [2, 0]]),
        ("MIN", [[4, -2], [1, 0]]),
        ("MAX", [[4, -2], [3, 0]]),
    ],
)
def test_aggregates(function, totals):
    """A target without a vote gets its base value, which ONNX Runtime leaves out."""
    trees = {name: values * 2 for name, values in (STUMP | VOTES).items()}
    trees |= {"nodes_treeids": [0] * 3 + [4] * 3, "target_treeids": [0, 0, 4, 4], "target_ids": [0, 1, 0, 0]}
    trees |= {"target_weights": [1.0, -2.0, 3.0, 4.0], "base_values": [10.0, 20.0], "n_targets": 2}
    for copies in [(1, 1), (70, 1)]:
        y = np.tile(np.float32(totals) + np.float32([10, 20]), copies)
        agree("TreeEnsembleRegressor", np.tile(X, copies), aggregate_function=function, expected=[y], **trees)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize(
    ("target", "weights", "transform"),
    [
        (0, [0.2, 0.7], "NONE"),
        (0, [-0.2, 0.3], "NONE"),
        (0, [-0.2, 0.3], "LOGISTIC"),
        (1, [0.2, 0.7], "NONE"),
    ],
)
def test_one_score_for_two_classes(target, weights, transform, dtype):
    votes = {
        "class_treeids": [0, 0],
        "class_nodeids": [1, 2],
        "class_ids": [target] * 2,
        "class_weights": weights,
    }
    classes = {"classlabels_strings": ["no", "yes"], "post_transform": transform, "outputs": 2}
    agree("TreeEnsembleClassifier", X.astype(dtype), **STUMP, **votes, **classes)


@pytest.mark.parametrize(
    ("message", "change"),
    [
        ("a tree has a cycle", {"nodes_truenodeids": [0, 0, 0]}),
        ("tree 0 has no node 5", {"nodes_falsenodeids": [5, 0, 0]}),
        ("tree 0 has node 1 twice", {"nodes_nodeids": [0, 1, 1]}),
        ("'nodes_values' has 1 elements, but needs 3", {"nodes_values": [0.5]}),
        ("'nodes_featureids' holds -1", {"nodes_featureids": [-1, 0, 0]}),
        ("need 4 features, but there are 1", {"nodes_featureids": [3, 0, 0]}),
        ("'target_ids' holds 1", {"target_ids": [0, 1], "n_targets": 1}),
    ],
)
def test_malformed_trees(message, change):
    refused(message, "TreeEnsembleRegressor", X, **(STUMP | VOTES | change))
