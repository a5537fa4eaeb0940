"""How a file becomes a graph: declarations, names, subgraphs, functions, and files that are no models."""

import gzip
import io
import pickle
import struct
import time
import zipfile

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import ferrule
from graphs import assert_same, check, model
from wire import field, key, reversed_fields

X = np.float32([-1, 2])
UNARY = "g (float[2] x) => (float[2] y)"
BRANCHING = "g (bool c, float[2] x) => (float[2] y)"


def parse(graph, functions=(), opset=18, ir_version=10):
    """A model with functions in the domain `local`."""
    imports = f'opset_import: ["": {opset}, "local": 1]'
    text = "".join(f'<domain: "local", {imports}> {function}\n' for function in functions)
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, {imports}> {graph}\n{text}")


def encode(*args, **options):
    return parse(*args, **options).SerializeToString()


def refusal(source, message):
    """Returns the error's code."""
    with pytest.raises(ferrule.Error, match=message) as caught:
        ferrule.Session(source)
    return caught.value.code


def test_info_holds_what_the_model_declares():
    proto = parse("main (float[batch,3,?,7] x, int64 n, bool[] any) => (int64 m) { m = Neg(n) }")
    proto.graph.input[0].type.tensor_type.shape.dim[3].dim_value = -1
    proto.graph.doc_string = "about the graph"
    proto.opset_import[0].domain = proto.graph.node[0].domain = "ai.onnx"
    proto.MergeFrom(
        onnx.ModelProto(
            producer_name="p", producer_version="1.2", domain="d", model_version=5, doc_string="about"
        )
    )
    helper.set_model_props(proto, {"labels": "cat,dog"})
    info = ferrule.Session(proto.SerializeToString()).info
    assert [(value.name, value.dtype, value.shape) for value in info.inputs + info.outputs] == [
        ("x", np.float32, ("batch", 3, None, None)),
        ("n", np.int64, ()),
        ("any", np.bool_, None),
        ("m", np.int64, ()),
    ]
    assert (info.opsets, info.metadata) == ({"ai.onnx": 18, "local": 1}, {"labels": "cat,dog"})
    assert (info.ir_version, info.model_version, info.domain, info.description) == (10, 5, "d", "about")
    assert (info.producer_name, info.producer_version) == ("p", "1.2")
    assert (info.graph_name, info.graph_description) == ("main", "about the graph")


def test_a_model_that_cannot_run_can_be_inspected(tmp_path):
    proto = parse("g (optional(seq(map(string, float[2]))) x) => (float[2] y) { y = local.Odd(x) }")
    strange = {"type": proto.graph.input[0].type, "graphs": [onnx.GraphProto()], "tensors": [TensorProto()]}
    proto.graph.node[0].attribute.extend(helper.make_attribute(*entry) for entry in strange.items())
    onnx.save(proto, tmp_path / "model.onnx")
    summary = ferrule.inspect(tmp_path / "model.onnx")
    assert summary.operators == {"local::Odd": 1}
    assert "Odd" in summary.refusal
    x = summary.info.inputs[0]
    assert (x.kind, x.item.kind, x.item.item.kind) == ("optional", "sequence", "map")
    assert (x.item.item.dtype, x.item.item.item.shape) == (object, (2,))


def test_an_attribute_that_cannot_be_held_is_not_ignored():
    proto = parse(UNARY + "{ y = Relu(x) }")
    proto.graph.node[0].attribute.append(helper.make_attribute("strange", proto.graph.input[0].type))
    assert refusal(proto.SerializeToString(), "strange") == "unsupported"


@pytest.mark.parametrize(("ir_version", "opset"), [(3, 7), (99, 18), (10, 999)])
def test_no_stamp_is_refused(ir_version, opset):
    check(encode(UNARY + "{ y = Neg(x) }", opset=opset, ir_version=ir_version), {"x": X}, [-X])


def test_the_first_ir_version_has_no_imports_or_attribute_types():
    proto = parse(UNARY + "{ y = LeakyRelu<alpha = 0.5>(x) }", ir_version=1)
    proto.ClearField("opset_import")
    proto.graph.node[0].attribute[0].ClearField("type")
    assert ferrule.Session(proto.SerializeToString()).run({"x": X})["y"].tolist() == [-0.5, 2]


@pytest.mark.parametrize(("ir_version", "overridable"), [(3, []), (4, ["w"])])
def test_an_initializer_that_is_an_input(ir_version, overridable):
    graph = "g (float[2] w = {10, 20}, float[2] x) => (float[2] y) { y = Add(x, w) }"
    proto = parse(graph, ir_version=ir_version)
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    session = check(proto.SerializeToString(), {"x": X}, [X + np.float32([10, 20])])
    assert [value.name for value in session.info.inputs] == ["x"]
    assert [value.name for value in session.info.overridable_inputs] == overridable
    if overridable:
        assert_same(session.run({"x": X, "w": np.float32([5])})["y"], X + 5)


def test_nodes_and_fields_in_any_order():
    graph = UNARY + "<float[2] w = {3, 4}> { y = local.F<gain = 0.5>(b) b = Mul(a, w) a = Neg(x) }"
    proto = parse(graph, ["F <gain> (p) => (q) { q = LeakyRelu<alpha: float = @gain>(r) r = Neg(p) }"])
    proto.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.INT8, [9, 9]))
    unknown_fields = field(900, 1) + field(901, b"new") + key(902, 1) + bytes(8) + key(903, 5) + bytes(4)
    check(unknown_fields + reversed_fields(proto), {"x": X}, [np.float32([-1.5, 8])])


def test_every_node_gets_a_name_of_its_own():
    graph = UNARY + "{ a = Neg(x) [Neg_0] b = Abs(a) [same] c = Exp(b) [same] d = Sin(c) y = local.F(d) }"
    session = ferrule.Session(encode(graph, ["F (p) => (q) { q = Cos(p) }"]), optimize=False)
    assert [entry.node for entry in session.placement] == ["Neg_0_2", "Neg_0", "same", "same_2", "F_4/Cos_0"]


def if_node(output, then, otherwise):
    """Each branch is nodes that compute `r`."""
    return (
        f"{output} = If<then_branch = t () => (float[2] r) {{ {then} }},"
        f" else_branch = e () => (float[2] r) {{ {otherwise} }}>(c)"
    )


# The body of BRANCHING, its functions, and y when c is true and when it is false.
BRANCHES = {
    "a value defined later": (
        if_node("y", "r = Abs(n)", "r = Add(n, n)") + " n = Neg(x)",
        [],
        abs(X),
        -2 * X,
    ),
    "two graphs down": (
        if_node("y", if_node("r", "r = Neg(x)", "r = Abs(x)"), "r = Relu(x)"),
        [],
        -X,
        [0, 2],
    ),
    "shadowing": ("n = Neg(x) " + if_node("y", "n = Abs(x) r = Neg(n)", "r = Neg(n)"), [], -abs(X), X),
    "a constant from a later call": (
        if_node("y", "r = Mul(x, k)", "r = Add(x, k)") + " k = local.K()",
        ["K () => (q) { q = Constant<value_float = 3.0>() }"],
        X * 3,
        X + 3,
    ),
    "a call in a branch": (
        if_node("y", "r = local.F(x)", "r = Abs(x)"),
        ["F (p) => (q) { x = Neg(p) q = Add(x, x) }"],
        -2 * X,
        abs(X),
    ),
    "a branch in a function": (
        "y = local.F<gain = 3.0>(c, x)",
        [
            "F <gain> (c, p) => (q) {"
            + if_node("q", "r = LeakyRelu<alpha: float = @gain>(p)", "r = Neg(p)")
            + "}"
        ],
        [-3, 2],
        -X,
    ),
    "a graph passed to a function reads the caller's names": (
        "n = Neg(x) y = local.F<body = b () => (float[2] r) { r = Add(x, x) }>(c, n)",
        [
            "F <body> (c, x) => (q) "
            "{ q = If<then_branch: graph = @body, else_branch = e () => (float[2] r) { r = Relu(x) }>(c) }"
        ],
        2 * X,
        [1, 0],
    ),
}


@pytest.mark.parametrize(("body", "functions", "if_true", "if_false"), BRANCHES.values(), ids=BRANCHES)
def test_subgraphs_read_outer_values(body, functions, if_true, if_false):
    data = encode(f"{BRANCHING} {{ {body} }}", functions)
    for condition, expected in ((True, if_true), (False, if_false)):
        check(data, {"c": np.array(condition), "x": X}, [np.float32(expected)])


LEAKY = "Leaky <gain: float = 2.0> (p) => (q) { q = LeakyRelu<alpha: float = @gain>(p) }"
FORWARD = "Forward <slope> (p) => (q) { q = local.Leaky<gain: float = @slope>(p) }"
CLIP = "Bound (p, low, high) => (q) { q = Clip(p, low, high) }"
PAIR = "Pair (p) => (first, second) { first = Neg(p) second = Add(first, first) }"

# The body of UNARY, its functions, and y.
CALLS = {
    "attribute": ("y = local.Leaky<gain = 3.0>(x)", [LEAKY], [-3, 2]),
    "default": ("y = local.Leaky(x)", [LEAKY], [-2, 2]),
    "forwarded attribute": ("y = local.Forward<slope = 4.0>(x)", [FORWARD, LEAKY], [-4, 2]),
    "forwarded absence": ("y = local.Forward(x)", [FORWARD, LEAKY], [-2, 2]),
    "no value at all": ("y = local.Leaky(x)", [LEAKY.replace(": float = 2.0", "")], [-0.01, 2]),
    "two calls": ("a = local.Leaky(x) y = local.Leaky<gain = 5.0>(a)", [LEAKY], [-10, 2]),
    "tensor attribute": (
        "y = local.F<by = float[2] {3, 4}>(x)",
        ["F <by> (p) => (q) { k = Constant<value: tensor = @by>() q = Mul(p, k) }"],
        [-3, 8],
    ),
    "omitted input": ("k = Constant<value_float = 1.0>() y = local.Bound(x, , k)", [CLIP], [-1, 1]),
    "fewer inputs": ("k = Constant<value_float = 0.0>() y = local.Bound(x, k)", [CLIP], [0, 2]),
    "omitted output": ('"", y = local.Pair(x)', [PAIR], [2, -4]),
    "fewer outputs": ("y = local.Pair(x)", [PAIR], [1, -2]),
    "input returned": ("y = local.F(x)", ["F (p) => (p) {}"], X),
    "output returned twice": ("a, b = local.F(x) y = Add(a, b)", ["F (p) => (q, q) { q = Neg(p) }"], -2 * X),
}


@pytest.mark.parametrize(("body", "functions", "expected"), CALLS.values(), ids=CALLS)
def test_functions_are_inlined(body, functions, expected):
    check(encode(f"{UNARY} {{ {body} }}", functions), {"x": X}, [np.float32(expected)])


def test_overloads_and_a_functions_own_opset():
    functions = ["F (p) => (q) { q = Neg(p) }", "F (p) => (q) { q = Clip<max = 0.5>(p) }"]
    proto = parse(UNARY + "{ a = local.F(x) y = local.F(a) }", functions)
    proto.functions[1].overload = proto.graph.node[1].overload = "old"
    proto.functions[1].opset_import[0].version = 6
    check(proto.SerializeToString(), {"x": X}, [np.float32([0.5, -2])])


def call_chain(depth, calls):
    """Each function calls the next one `calls` times."""
    functions = [f"F{depth} (v0) => (v1) {{ v1 = Neg(v0) }}"]
    for level in range(1, depth):
        body = " ".join(f"v{i + 1} = local.F{level + 1}(v{i})" for i in range(calls))
        functions.append(f"F{level} (v0) => (v{calls}) {{ {body} }}")
    return encode(UNARY + "{ y = local.F1(x) }", functions)


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return field(7, graph)


def nested_sequences(depth):
    value_type = b""
    for _ in range(depth):
        value_type = field(4, field(1, value_type))
    return field(7, field(11, field(2, value_type)))


def test_calls_may_nest_up_to_the_limit():
    check(call_chain(64, 1), {"x": X}, [-X])


LIMITS = {
    "deep calls": (call_chain(65, 1), "more than 64 deep"),
    "deep graphs": (nested_graphs(10_000), "more than 64 deep"),
    "deep types": (nested_sequences(10_000), "more than 64 deep"),
    "a billion nodes": (call_chain(31, 2), "more than 250000 nodes"),
}


@pytest.mark.parametrize(("data", "message"), LIMITS.values(), ids=LIMITS)
def test_limits(data, message):
    assert refusal(data, message) == "unsupported"


NEGATE = "F (p) => (q) { q = Neg(p) }"
MISTAKES = {
    "undefined input": ("y = Neg(z)", [], r"'Neg_0' \(Neg\) reads 'z'"),
    "undefined output": ("z = Neg(x)", [], "output 'y'"),
    "two nodes, one name": ("y = Neg(x) y = Abs(x)", [], "'y' has two sources"),
    "a node writes an input": ("x = Neg(y) y = Abs(c)", [], "'x' has two sources"),
    "cycle": ("a = Neg(y) y = Abs(a)", [], "cycle"),
    "cycle through a capture": (if_node("y", "r = Neg(y)", "r = Neg(x)"), [], "cycle"),
    "cycle through a call": ("y = local.F(y)", ["F (p) => (p) {}"], "cycle"),
    "a name of the other branch": (if_node("y", "n = Neg(x) r = Abs(n)", "r = Abs(n)"), [], "reads 'n'"),
    "missing import": ("y = other.Op(x)", [], "domain 'other', which the model does not import"),
    "reserved domain": ("y = ai.ferrule.Linear(x, x)", [], "'ai.ferrule', which is reserved"),
    "constant of two values": ("y = Constant<value_int = 1, value_float = 1.0>()", [], "exactly one"),
    "constant of a wrong type": ("y = Constant<value_float = 1>()", [], "of the right type"),
    "stray reference": ("y = Elu<alpha: float = @gain>(x)", [], "outside any function"),
    "a function reads its caller": ("y = local.F(x)", ["F (p) => (q) { q = Neg(x) }"], "reads 'x'"),
    "a function lacks its output": ("y = local.F(x)", ["F (p) => (q) { r = Neg(p) }"], "output 'q' of 'F'"),
    "too many arguments": ("y = local.F(x, x)", [NEGATE], "is called with 2"),
    "defined twice": ("y = local.F(x)", [NEGATE, NEGATE], "defined twice"),
    "recursion": (
        "y = local.F(x)",
        ["F (p) => (q) { q = local.G(p) }", "G (p) => (q) { q = local.F(p) }"],
        "'F' calls itself",
    ),
}


@pytest.mark.parametrize(("body", "functions", "message"), MISTAKES.values(), ids=MISTAKES)
def test_malformed_graphs(body, functions, message):
    assert refusal(encode(f"{BRANCHING} {{ {body} }}", functions), message) == "invalid_model"


def zip_archive():
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({}))
    return buffer.getvalue()


SMALL = model(UNARY + "{ y = Add(x, w) }", {"w": X})
NON_MODELS = {
    "empty": (b"", "it is empty"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    "html": (b"\n\n<!DOCTYPE html><html></html>", "an HTML page"),
    "cut short": (SMALL[:-20], "it is cut short"),
    "ort": (b"\x14\0\0\0ORTM" + bytes(64), r"\.ort format"),
    "zip": (zip_archive(), "torch.onnx.export"),
    "pickle": (pickle.dumps({}, protocol=2), "a Python pickle"),
    "safetensors": (struct.pack("<Q", 8) + b"{}      ", "weights but no graph"),
    "gguf": (b"GGUF\3\0\0\0" + bytes(16), "a GGUF file"),
    "jpeg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "a JPEG image"),
    "png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "a PNG image"),
    "gzip": (gzip.compress(SMALL), "Unpack it"),
    "json": (b'{"model_type": "bert"}\n', "it is text"),
    "zeros": (bytes(100), "not in ONNX's format"),
    "wrong wire type": (field(1, 10) + field(7, 1), "wrong wire type"),
}


@pytest.mark.parametrize(("content", "message"), NON_MODELS.values(), ids=NON_MODELS)
def test_a_file_that_is_no_model_is_named_for_what_it_is(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    assert refusal(tmp_path / "model.onnx", rf"model\.onnx.*{message}") == "invalid_model"
    assert refusal(content, message) == "invalid_model"


def test_a_model_cut_anywhere_says_so():
    for size in range(1, len(SMALL)):
        assert refusal(SMALL[:size], "cut short") == "invalid_model"


def test_paths_that_are_no_files(tmp_path):
    assert refusal(tmp_path / "absent.onnx", r"absent\.onnx' does not exist") == "not_found"
    assert refusal(tmp_path, "it is a folder") == "io"
    (tmp_path / "onnx").mkdir()
    (tmp_path / "onnx/model.onnx").write_bytes(SMALL)
    assert refusal(tmp_path, r"such as '.*onnx/model\.onnx'") == "io"


def test_reading_takes_linear_time():
    def seconds(count):
        """For nodes in reverse order under one name. An unknown operator ends the load before any kernel."""
        nodes = (helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"], "same") for i in reversed(range(count)))
        proto = parse(f"g (float v0) => (float y) {{ y = local.Unknown(v{count}) }}")
        proto.graph.node.extend(nodes)
        data, start = proto.SerializeToString(), time.process_time()
        assert refusal(data, "Unknown") == "unsupported"
        return time.process_time() - start

    # Linear gives 16, and quadratic 256.
    assert seconds(40_000) < 80 * seconds(2_500)
