"""Every operator takes every element type that its schema allows.

Some of each operator's backend cases are given other types, and compared with the original type on the same
values.
"""

import copy
import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest

import ferrule
from node_cases import node_cases, plain

CASES_PER_OPERATOR = 3
FLOATS = [np.dtype(t) for t in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)]
# Their results do not follow from the values of their inputs.
UNCOMPARED = {"Bernoulli", "Dropout"}
# A type decides what the other inputs or the attributes may be, so their own tests go through the types.
COUPLED = {"BitCast", "DequantizeLinear", "LabelEncoder", "Pack", "QLinearMatMul", "QuantizeLinear", "Unpack"}
# Kinds of type that the schema allows, but for which the cases' sums, means or maxima have no meaning.
MEANINGLESS = dict.fromkeys(["Col2Im", "GridSample", "Resize", "TfIdfVectorizer"], "O")
MEANINGLESS |= dict.fromkeys(["ScatterElements", "ScatterND"], "Obc")


def is_one_node_on_tensors(case):
    graph = case.model.graph
    values = [*graph.input, *graph.output]
    return (
        case.is_counted
        and len(graph.node) == 1
        and not graph.initializer
        and all(value.type.HasField("tensor_type") for value in values)
        and all(attribute.type != attribute.GRAPH for attribute in graph.node[0].attribute)
    )


def operator_of(case):
    return case.model.graph.node[0].op_type


def cases_by_operator():
    cases = sorted((case for case in node_cases() if is_one_node_on_tensors(case)), key=operator_of)
    for name, group in itertools.groupby(cases, operator_of):
        own = [case for case in group if "expanded" not in case.name]
        if own and name not in COUPLED:
            yield pytest.param(own[:: -(-len(own) // CASES_PER_OPERATOR)], id=name)


def names_with(parameter, names, formals):
    return [
        name
        for i, name in enumerate(names)
        if name and formals[min(i, len(formals) - 1)].type_str == parameter
    ]


def retypings(model):
    """For each type parameter, its inputs, its outputs and the types that it may be."""
    node = model.graph.node[0]
    version = next(opset.version for opset in model.opset_import if opset.domain == node.domain)
    schema = onnx.defs.get_schema(node.op_type, version, node.domain)
    for constraint in schema.type_constraints:
        names = [text[7:-1].upper() for text in constraint.allowed_type_strs if text.startswith("tensor(")]
        types = [
            onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(name)) for name in names
        ]
        if inputs := names_with(constraint.type_param_str, node.input, schema.inputs):
            yield inputs, names_with(constraint.type_param_str, node.output, schema.outputs), types


def convert(array, dtype):
    if dtype.kind == "O":
        return array.astype(np.float64).astype(str).astype(object)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64).astype(dtype)


def run(model, feeds):
    model = copy.deepcopy(model)
    for value in model.graph.input:
        value.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(feeds[value.name].dtype)
    return ferrule.Session(model.SerializeToString()).run(feeds)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("cases", list(cases_by_operator()))
def test_every_allowed_type(cases):
    for case in cases:
        feeds = {
            value.name: plain(x)
            for value, x in zip(case.model.graph.input, case.data_sets[0][0], strict=True)
        }
        for inputs, outputs, types in retypings(case.model):
            original = feeds[inputs[0]].dtype
            for dtype in types if original.kind != "O" else []:
                if dtype.kind in MEANINGLESS.get(operator_of(case), ""):
                    continue
                retyped = feeds | {name: convert(feeds[name], dtype) for name in inputs}
                back = (
                    feeds
                    if dtype.kind == "O"
                    else feeds | {name: convert(retyped[name], original) for name in inputs}
                )
                try:
                    reference = run(case.model, back)
                except ferrule.Error:
                    continue  # The type cannot hold this case's sizes or indices.
                for name, actual in run(case.model, retyped).items():
                    where = f"{case.name}, {inputs[0]} as {dtype}, output {name}"
                    assert name not in outputs or actual.dtype == dtype, where
                    if operator_of(case) not in UNCOMPARED and dtype in FLOATS and original in FLOATS:
                        assert_close(actual, reference[name], (dtype, original), where)


def assert_close(actual, expected, types, where):
    if actual.dtype not in FLOATS:
        assert actual.shape == expected.shape, where
        return
    actual, expected = actual.astype(np.float64), expected.astype(actual.dtype).astype(np.float64)
    tolerance = max(1e-4, *(16 * float(ml_dtypes.finfo(dtype).eps) for dtype in types))
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale, err_msg=where)
