"""The operators of ai.onnx.ml, apart from the trees."""

from statistics import NormalDist

import numpy as np
import pytest
from onnx import helper, numpy_helper

import ferrule
from attribute_nodes import agree, node_model, on_arrays, refused, strings
from graphs import random, run_ort
from typed_arrays import onnx_type

X = np.round(random(7, 3) * 3)
FEATURE_TYPES = [np.float32, np.float64, np.int32, np.int64]


def weights(count):
    return (random(count) / 4).tolist()


LINEAR = {"coefficients": weights(12), "intercepts": weights(4)}
SVC = {"support_vectors": weights(15), "kernel_params": [0.1, 0.5, 3.0], "outputs": 2}
SVC2 = SVC | {
    "vectors_per_class": [2, 3],
    "coefficients": weights(5),
    "rho": [0.1],
    "classlabels_ints": [5, 7],
}
SVC3 = SVC | {"vectors_per_class": [2, 1, 2], "coefficients": weights(10), "rho": weights(3)}
SVC3["classlabels_strings"] = ["a", "b", "c"]
BINARY = {"coefficients": weights(3), "intercepts": [0.1], "classlabels_ints": [5, 7], "outputs": 2}


@pytest.mark.parametrize("dtype", FEATURE_TYPES)
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Scaler", {"offset": weights(3), "scale": [1.0, 2.0, 3.0]}),
        ("Scaler", {"offset": [1.0], "scale": [2.0]}),
        *[("Normalizer", {"norm": norm}) for norm in ["MAX", "L1", "L2"]],
        ("FeatureVectorizer", {"inputdimensions": [2]}),
        ("FeatureVectorizer", {"inputdimensions": [5]}),
        ("LinearRegressor", LINEAR | {"targets": 4, "post_transform": "SOFTMAX"}),
        ("LinearClassifier", LINEAR | {"classlabels_ints": [1, 3, 5, 7], "outputs": 2}),
        ("LinearClassifier", BINARY),
        ("LinearClassifier", BINARY | {"post_transform": "LOGISTIC"}),
        *[("SVMClassifier", SVC3 | {"kernel_type": kind}) for kind in ["LINEAR", "POLY", "RBF", "SIGMOID"]],
        ("SVMClassifier", SVC3 | {"prob_a": [-2.0, -1.0, -3.0], "prob_b": weights(3)}),
        ("SVMClassifier", SVC2),
        (
            "SVMRegressor",
            {"coefficients": weights(3), "rho": [0.1], "kernel_params": [0.0] * 3, "one_class": 1},
        ),
    ],
)
def test_every_feature_type(op, attributes, dtype):
    expected = run_ort(*on_arrays(op, [X], **attributes))
    agree(op, X.astype(dtype), expected=expected, **attributes)
    agree(op, X[:0].astype(dtype), expected=[y[:0] for y in expected], **attributes)


@pytest.mark.parametrize("dtype", FEATURE_TYPES)
def test_types_that_are_kept(dtype):
    x = X.astype(dtype)
    agree("Binarizer", x, threshold=-0.5, expected=[(x > -0.5).astype(dtype)])
    agree("ArrayFeatureExtractor", x, np.int64([[2], [0]]), expected=[x[:, [2, 0]]])
    agree("ArrayFeatureExtractor", x[0], np.int64([1]), expected=[x[:1, 1:2]])
    if x.dtype.kind == "f":
        given = {"imputed_value_floats": [7.0, 8.0, 9.0], "replaced_value_float": np.nan}
        agree(
            "Imputer", np.where(x == 1, np.nan, x), expected=[np.where(x == 1, dtype([7, 8, 9]), x)], **given
        )
    else:
        agree(
            "Imputer", x, imputed_value_int64s=[9], replaced_value_int64=1, expected=[np.where(x == 1, 9, x)]
        )


def test_post_transforms():
    identity = {"coefficients": np.eye(3).ravel().tolist(), "targets": 3}
    p = np.float32([[1e-30, 0.5, 0.975]])
    quantiles = np.float32([[NormalDist().inv_cdf(float(value)) for value in p[0]]])
    agree("LinearRegressor", p, post_transform="PROBIT", expected=[quantiles], **identity)
    agree("LinearRegressor", np.float32([[0, 1, 2]]), post_transform="SOFTMAX_ZERO", **identity)


def test_lookups():
    words = strings("b", "?", "a")
    for x in [words, np.int64([[4, 0], [1, 3]])]:
        agree("CategoryMapper", x, cats_strings=["a", "b"], cats_int64s=[3, 4], default_string="-")
        agree("LabelEncoder", x, classes_strings=["a", "b"], version=1)
    agree("OneHotEncoder", words, cats_strings=["a", "b"])
    agree("OneHotEncoder", np.float32([[1.5, np.nan, 2, 1e30]]), cats_int64s=[2, 1])
    keys = {"keys_floats": [1.0, np.nan, 0.0, 1.0], "version": 4}
    values = numpy_helper.from_array(np.int16([1, 2, 3, 4]))
    x = np.float32([1, -np.nan, -0.0, 5] * 100)
    agree("LabelEncoder", x, values_tensor=values, expected=[np.int16([4, 2, 3, -1] * 100)], **keys)


@pytest.mark.parametrize(
    ("op", "given", "attributes", "expected"),
    [
        ("DictVectorizer", {"c": 8.0, "a": 4.0, "?": 1.0}, {"string_vocabulary": ["a", "b", "c"]}, [4, 0, 8]),
        ("DictVectorizer", {3: "x"}, {"int64_vocabulary": [1, 3]}, ["", "x"]),
        ("CastMap", {7: 1.5, 2: -2.5}, {"cast_to": "TO_INT64"}, [-2, 1]),
        ("CastMap", {1: 1.5}, {"cast_to": "TO_STRING"}, ["1.500000"]),
        ("CastMap", {2: "1.5"}, {"map_form": "SPARSE", "max_map": 4}, [0, 0, 1.5, 0]),
    ],
)
def test_maps(op, given, attributes, expected):
    types = {str: object, float: np.float32, int: np.int64}
    key, value = (onnx_type(types[type(part)]) for part in next(iter(given.items())))
    kind = helper.make_map_type_proto(key, helper.make_tensor_type_proto(value, []))
    assert ferrule.Session(node_model(op, [kind], **attributes)).run({"x0": given})["y0"].tolist() == [
        expected
    ]


@pytest.mark.parametrize("x", [X, X[0], X[:0]])
def test_zip_map(x):
    data, inputs = on_arrays("ZipMap", [x], classlabels_strings=["b", "a", "c"])
    assert ferrule.Session(data).run(inputs)["y0"] == run_ort(data, inputs)[0]


@pytest.mark.parametrize(
    ("message", "op", "attributes"),
    [
        ("'scale' has 2 elements for 3 features", "Scaler", {"scale": [1.0, 2.0]}),
        ("needs 'imputed_value_floats'", "Imputer", {"imputed_value_int64s": [1]}),
        ("must be one of MAX, L1, L2", "Normalizer", {"norm": "L3"}),
        ("is not among the categories", "OneHotEncoder", {"cats_int64s": [99], "zeros": 0}),
        ("1 keys and 2 values", "LabelEncoder", {"keys_floats": [1.0], "values_int64s": [1, 2]}),
        ("2 labels for 3 columns", "ZipMap", {"classlabels_int64s": [1, 2]}),
        ("must be a map", "CastMap", {}),
        ("takes 12 features, not 3", "LinearRegressor", {"coefficients": weights(12)}),
        ("'rho' has 1 elements, but needs 3", "SVMClassifier", SVC3 | {"rho": [0.0]}),
    ],
)
def test_refusals(message, op, attributes):
    refused(message, op, X, **attributes)
