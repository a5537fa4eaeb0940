import onnx

import ferrule
from scripts import operator_docs


def test_the_documented_list_is_the_registrys():
    assert operator_docs.PAGE.read_text() == operator_docs.page(), "run: python -m scripts.operator_docs"


def test_every_version_of_the_standard_since_opset_7_is_there():
    since = {(operator.domain, operator.type): operator.since for operator in ferrule.operators()}
    # The reader turns these nodes into weights.
    since["ai.onnx", "Constant"] = 1
    missing = [
        f"{schema.name}-{schema.since_version}"
        for schema in onnx.defs.get_all_schemas_with_history()
        if schema.domain in ("", "ai.onnx.ml")
        and since.get((schema.domain or "ai.onnx", schema.name), 99)
        > max(schema.since_version, 0 if schema.domain else 7)
    ]
    assert missing == []
