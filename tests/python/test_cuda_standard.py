"""The onnx package's cases for every operator that the CUDA provider claims, against the CPU provider."""

import numpy as np
import pytest

import ferrule
from cuda_backends import CPU, CUDA, assert_matches
from node_cases import node_cases, plain


def operators_of(case):
    return {node.op_type for node in case.model.graph.node}


CLAIMED = sorted({info.type for info in ferrule.operators() if ferrule.is_gpu_capable(info.type)})
# An operator's own cases are those in which it stands alone. All others are functions written out.
GROUPS = {op_type: [case for case in node_cases() if operators_of(case) == {op_type}] for op_type in CLAIMED}
GROUPS["expanded"] = [case for case in node_cases() if len(operators_of(case)) > 1]


def runs_and_matches(case):
    """False if it is declined, or is one that the CPU cannot run either."""
    data = case.model.SerializeToString()
    initialized = {tensor.name for tensor in case.model.graph.initializer}
    names = [value.name for value in case.model.graph.input if value.name not in initialized]
    inputs = dict(zip(names, map(plain, case.data_sets[0][0]), strict=True))
    if not all(isinstance(value, np.ndarray) for value in inputs.values()):
        return False
    try:
        expected = ferrule.Session(data, providers=CPU).run(inputs)
    except ferrule.Error:
        return False
    for optimize in (True, False):
        try:
            session = ferrule.Session(data, providers=CUDA, optimize=optimize, cuda={"tf32": False})
        except ferrule.Error as error:
            if error.code != "unsupported":
                raise
            return not optimize
        actual = session.run(inputs)
        if len(operators_of(case)) > 1 and all(a.dtype.name == "bfloat16" for a in expected.values()):
            # The GPU rounds after each node and the CPU after a chain, so the standard's tolerance applies.
            for name, wanted in expected.items():
                assert actual[name].dtype == wanted.dtype
                np.testing.assert_allclose(actual[name].astype("f"), wanted.astype("f"), rtol=2**-6)
        else:
            assert_matches(actual, expected)
    return True


@pytest.mark.parametrize("group", GROUPS)
def test_cases(gpu, group):
    matched = 0
    for case in GROUPS[group]:
        try:
            matched += runs_and_matches(case)
        except (AssertionError, ferrule.Error) as error:
            raise AssertionError(f"{case.name}: {error}") from error
    assert matched > 0
