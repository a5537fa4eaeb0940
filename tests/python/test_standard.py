"""The onnx package's backend cases, at their own tolerances."""

import copy
from dataclasses import replace

import pytest

import ferrule
from node_cases import KNOWN_FAILURES, node_cases, pytorch_cases, simple_cases

GROUPS = {"node": node_cases(), "simple": simple_cases(), "pytorch": pytorch_cases()}
COUNTED = [case for cases in GROUPS.values() for case in cases if case.is_counted]


def test_all_cases_are_found_and_few_fail():
    assert {name: len(cases) for name, cases in GROUPS.items()} == {
        "node": 2228,
        "simple": 23,
        "pytorch": 117,
    }
    assert {case.name for case in COUNTED} >= KNOWN_FAILURES
    for cases in GROUPS.values():
        counted = {case.name for case in cases if case.is_counted}
        assert len(counted & KNOWN_FAILURES) <= 0.01 * len(counted)


def check(case):
    for optimize in (False, True):
        session = ferrule.Session(case.model.SerializeToString(), optimize=optimize)
        case.check(lambda inputs, session=session: list(session.run(inputs).values()))


@pytest.mark.parametrize("case", COUNTED, ids=lambda case: case.name)
def test_case(case, request):
    if case.name in KNOWN_FAILURES:
        request.applymarker(pytest.mark.xfail(strict=True, raises=(AssertionError, ferrule.Error)))
    # A case with random results may pass once by chance.
    for _ in range(10 if case.name in KNOWN_FAILURES else 1):
        check(case)


def test_no_operator_needs_declared_shapes():
    for case in GROUPS["node"]:
        if case.is_counted and case.name not in KNOWN_FAILURES and "expanded" not in case.name:
            model = copy.deepcopy(case.model)
            for value in model.graph.input:
                if value.type.HasField("tensor_type"):
                    value.type.tensor_type.ClearField("shape")
            check(replace(case, model=model))
