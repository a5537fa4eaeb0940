"""The standard's cases for every operator that the WebGPU provider claims, at the standard's tolerances."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ferrule
from node_cases import KNOWN_FAILURES, node_cases, plain
from webgpu_backends import CPU, WEBGPU

PAGE = (Path(__file__).parents[2] / "docs" / "webgpu.md").read_text()
TABLE = PAGE.split("| Family | Operators |")[1].split("\n\n")[0]
CLAIMED = re.findall(r"\b[A-Z]\w+", " ".join(line.split("|")[2] for line in TABLE.splitlines()[2:]))
# Of a case whose tensors are all float32, or int64 as indices and shapes, only these may be declined.
OMITTED = "training mode|output of indices|WGSL has no int64|for bool"


def operators_of(case):
    return {node.op_type for node in case.model.graph.node}


def as_it_should_be(case):
    """Where the standard's expectation is known to be wrong, the CPU's outputs take its place."""
    if case.name not in KNOWN_FAILURES:
        return case
    reference = ferrule.Session(case.model.SerializeToString(), providers=CPU)
    names, (inputs, _) = [value.name for value in reference.info.inputs], case.data_sets[0]
    outputs = reference.run(dict(zip(names, map(plain, inputs), strict=True)))
    return replace(case, data_sets=[(inputs, list(outputs.values()))])


def passes(case, webgpu):
    """False if it is declined."""
    inputs = [plain(value) for value in case.data_sets[0][0]]
    if not all(isinstance(value, np.ndarray) for value in inputs):
        return False
    data = case.model.SerializeToString()
    for optimize in (True, False):
        try:
            session = ferrule.Session(data, providers=WEBGPU, optimize=optimize, webgpu=webgpu)
        except ferrule.Error as error:
            types = {plain(value).dtype.name for values in case.data_sets[0] for value in values}
            is_plain = len(operators_of(case)) == 1 and "float32" in types and types <= {"float32", "int64"}
            if error.code != "unsupported" or (is_plain and not re.search(OMITTED, str(error))):
                raise
            return not optimize
        as_it_should_be(case).check(lambda feeds, session=session: list(session.run(feeds).values()))
    return True


@pytest.mark.parametrize("op_type", [*CLAIMED, "expanded"])
def test_cases(webgpu, op_type):
    """An operator's own cases are those in which it stands alone. All others are functions written out."""
    passed = 0
    for case in node_cases():
        if operators_of(case) == {op_type} or (op_type == "expanded" and len(operators_of(case)) > 1):
            try:
                passed += passes(case, webgpu)
            except (AssertionError, ferrule.Error) as error:
                raise AssertionError(f"{case.name}: {error}") from error
    assert passed > 0


def test_the_page_lists_all_that_has_a_kernel(lavapipe):
    """Any other operator that runs there does so through its expansion."""
    with_kernel = set()
    for case in node_cases():
        if len(operators_of(case)) == 1 and not operators_of(case) & set(CLAIMED):
            try:
                session = ferrule.Session(
                    case.model.SerializeToString(), providers=WEBGPU, optimize=False, webgpu=lavapipe
                )
            except ferrule.Error:
                continue
            with_kernel |= {node.op_type for node in session.placement if node.provider == "webgpu"}
    assert with_kernel <= set(CLAIMED)
