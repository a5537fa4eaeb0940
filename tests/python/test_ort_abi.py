"""Programs linked against ONNX Runtime's library run on Ferrule's, with only the loader's path changed."""

import os
import subprocess

import numpy as np
import onnx
import onnx.parser
import pytest

from bench import models
from bridge_doubles import BUILD, DROP_IN, LIBRARY, PLUGIN, TAKEN
from graphs import assert_same, run_ort

MODELS = {
    "scale": """g (float[batch,2] x, float[2] w) => (float[batch,2] y, int64[2] size) <float[2] w = {2, 3}> {
        y = Mul(x, w) size = Shape(x)
    }""",
    "strings": "g (string[n] x) => (string[?] y) { y = Concat<axis = 0>(x, x) }",
    "sequence": "g (seq(float[?]) x) => (seq(float[?]) y) { y = SequenceErase(x) }",
    "zip_map": """g (float[n,2] x) => (seq(map(string, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "a"]>(x)
    }""",
    "map": """g (map(int64, float) x) => (float[1,3] y) {
        y = ai.onnx.ml.DictVectorizer<int64_vocabulary = [5, 6, 7]>(x)
    }""",
    "optional": """g (optional(float[2]) x) => (bool has, optional(float[2]) y) {
        has = OptionalHasElement(x) y = Identity(x)
    }""",
    "neg": "g (float[2] x) => (float[2] y) { y = Neg(x) }",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The models that the C++ tests open, and the real library under the name that programs ask for."""
    folder = tmp_path_factory.mktemp("ort_abi")
    header = """<ir_version: 10, opset_import: ["": 18, "ai.onnx.ml": 3],
                 producer_name: "maker", model_version: 7>"""
    for name, graph in MODELS.items():
        proto = onnx.parser.parse_model(f"{header} {graph}")
        onnx.helper.set_model_props(proto, {"rate": "16000"})
        onnx.save(proto, folder / f"{name}.onnx")
    (folder / "taken.onnx").write_bytes(TAKEN)
    (folder / "plugin.so").symlink_to(PLUGIN)
    (folder / "cuda_double.so").symlink_to(BUILD / "tests/libcuda_double.so")
    (folder / "libonnxruntime.so.1").symlink_to(LIBRARY)
    return folder


def run(program, *arguments, cwd, on_ferrule, find_leaks=False):
    folders = [str(DROP_IN.parent if on_ferrule else cwd), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])]
    variables = {"LD_LIBRARY_PATH": os.pathsep.join(folders)}
    if find_leaks:
        # A sanitized build has the checker inside.
        is_sanitized = "asan" in os.environ.get("LD_PRELOAD", "")
        variables |= (
            {"ASAN_OPTIONS": "detect_leaks=1:allocator_may_return_null=1"}
            if is_sanitized
            else {"LD_PRELOAD": "liblsan.so.0"}
        )
    done = subprocess.run(
        [BUILD / program, *arguments],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "cannot be preloaded" not in done.stderr
    return done.stdout


@pytest.mark.parametrize("on_ferrule", [False, True], ids=["onnxruntime", "ferrule"])
def test_the_c_api_is_the_same_on_both(folder, on_ferrule):
    output = run(
        "tests/ort_abi/ort_abi_tests",
        "--gtest_filter=Both*",
        cwd=folder,
        on_ferrule=on_ferrule,
        find_leaks=on_ferrule,
    )
    assert "[       OK ] Both" in output


def test_the_table_and_the_providers(folder):
    assert "[       OK ] Table" in run(
        "tests/ort_abi/ort_abi_tests", "--gtest_filter=-Both*", cwd=folder, on_ferrule=True
    )


def test_the_example_runs_minilm_and_does_not_leak(folder):
    path = models.fetch(["minilm_real"])["minilm_real"]
    ids = np.array([[101, 1996, 4937, 2003, 6680, 1012, 102]])
    (states,) = run_ort(
        str(path), {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
    )
    for on_ferrule in (False, True):
        output = run(
            "examples/ort_embed",
            path,
            *map(str, ids[0]),
            cwd=folder,
            on_ferrule=on_ferrule,
            find_leaks=on_ferrule,
        )
        runtime, vector = output.splitlines()
        assert runtime.startswith("Ferrule") == on_ferrule
        assert_same(np.array(vector.split(), np.float32), states[0].mean(axis=0), 1e-4)


@pytest.mark.parametrize("name", ["libonnxruntime.so", "libonnxruntime.so.1"])
def test_only_the_entry_points_are_exported(name):
    listing = subprocess.check_output(
        ["nm", "--dynamic", "--defined-only", "--format=just-symbols", DROP_IN.with_name(name)], text=True
    )
    providers = ("CPU", "CUDA", "Tensorrt", "CoreML", "DML", "OpenVINO")
    assert set(listing.split()) == {
        "OrtGetApiBase",
        "ferrule_ort_drop_in",
        *(f"OrtSessionOptionsAppendExecutionProvider_{each}" for each in providers),
    }
