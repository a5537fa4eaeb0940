"""Whole models with operators outside the standard: as ONNX Runtime rewrites them, compiled, and placed."""

import collections

import numpy as np
import onnx
import onnxruntime
import pytest

import ferrule
from bench import inputs as bench_inputs
from bench import models
from contrib_nodes import in_both_types, in_type, node_model, text_model
from cuda_backends import check_on_cuda, device_steps
from graphs import assert_same, computing_steps, random, run_ort


def optimize_in_a_session(source, target):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


def optimize_offline(source, target):
    from onnxruntime.transformers import fusion_options, optimizer

    options = fusion_options.FusionOptions("bert")
    # It would need SymPy.
    options.enable_shape_inference = False
    optimizer.optimize_model(str(source), "bert", 12, 384, options, 0).save_model_to_file(str(target))


@pytest.mark.parametrize(
    ("optimize", "written"),
    [
        (optimize_in_a_session, {"BiasGelu", "LayerNormalization"}),
        (optimize_offline, {"Attention", "BiasGelu", "EmbedLayerNormalization", "SkipLayerNormalization"}),
    ],
)
def test_minilm_after_an_optimizer(optimize, written, tmp_path):
    path = tmp_path / "optimized.onnx"
    optimize(models.fetch(["minilm_real"])["minilm_real"], path)
    assert written <= {node.op_type for node in onnx.load(path).graph.node}
    session = ferrule.Session(path)
    for length, batch in [(16, 1), (23, 3)]:
        tokens = bench_inputs.tokens(0, length, batch)
        tokens["attention_mask"][1:, 17:] = 0
        assert_same(session.run(tokens)["last_hidden_state"], run_ort(str(path), tokens)[0])
    kernels = collections.Counter(step.kernel for step in computing_steps(session))
    fused = {"attention": 6, "gemm.packed+bias+gelu": 6, "gemm.packed+bias+residual": 12, "layer_norm": 13}
    assert {kernel: kernels[kernel] for kernel in fused} == fused
    assert kernels["transpose"] == kernels["split"] == 0


BLOCK = """g (T[n,s,16] x, int32[n,s] mask) => (T[n,s,16] y) {
    attended = ms.Attention<num_heads = 2>(x, qkv, qkv_bias, mask)
    normal = ms.SkipLayerNormalization(attended, x, gamma, beta)
    product = ms.FusedMatMul<transB = 1>(normal, w)
    y = ms.BiasGelu(product, beta)
}"""
SHAPES = {"qkv": (16, 48), "qkv_bias": (48,), "gamma": (16,), "beta": (16,), "w": (16, 16)}
WEIGHTS = {name: random(*shape, seed=seed) / 4 for seed, (name, shape) in enumerate(SHAPES.items())}
INPUTS = {"x": random(2, 5, 16), "mask": np.int32([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]])}


def test_a_compiled_block(tmp_path):
    source, compiled = tmp_path / "source.onnx", tmp_path / "compiled.onnx"
    source.write_bytes(text_model(BLOCK, WEIGHTS))
    ferrule.compile(source, compiled, target="cpu")
    assert_same(ferrule.Session(compiled).run(INPUTS)["y"], run_ort(str(source), INPUTS)[0])


@in_both_types
def test_a_block_is_fused_on_cuda(gpu, dtype):
    inputs = dict(zip(INPUTS, in_type(dtype, INPUTS.values()), strict=True))
    session = check_on_cuda(text_model(BLOCK, WEIGHTS, dtype), inputs)
    assert {"PackedAttention", "Linear", "LayerNormalization"} <= {s.op_type for s in device_steps(session)}


def test_a_declined_feature_is_left_to_a_provider_that_takes_it():
    arrays = [random(1, 2, 8), np.int64([0]), random(2, 2), random(2, 2, seed=1)]
    data, inputs = node_model("RotaryEmbedding", arrays, scale=2.0)
    session = ferrule.Session(data, providers=ferrule.Auto(["cpu", "onnxruntime"]))
    (placed,) = session.placement
    assert placed.provider == "onnxruntime"
    assert "a 'scale' other than 1" in placed.declined["cpu"]
    assert_same(session.run(inputs)["y"], run_ort(data, inputs)[0])
