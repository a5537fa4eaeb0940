"""Whole networks on the CUDA provider, against the CPU provider."""

from collections import Counter

import pytest

import ferrule
import gpu_networks as networks
from cuda_backends import CPU, CUDA, ROUNDED, as_type, assert_matches, check_on_cuda, device_steps
from gpu_splits import assert_split_matches
from graphs import random
from random_blocks import BLOCKS
from random_graphs import generate

# For each architecture, its input and the launches that the optimizer leaves.
ARCHITECTURES = {
    networks.resnet: (
        {"x": random(2, 3, 32, 32)},
        {"Transpose": 1, "FusedConv": 7, "ChannelsLastMaxPool": 1, "ReduceMean": 1, "Linear": 1},
    ),
    networks.mobilenet: (
        {"x": random(2, 3, 32, 32)},
        {"Transpose": 1, "FusedConv": 4, "ReduceMean": 1, "Linear": 1},
    ),
    networks.efficientnet: (
        {"x": random(2, 3, 32, 32)},
        {"Transpose": 1, "FusedConv": 5, "ReduceMean": 2, "Mul": 1, "Linear": 1},
    ),
    networks.convnext: (
        {"x": random(2, 3, 32, 32)},
        {"Transpose": 1, "FusedConv": 3, "LayerNormalization": 1, "Linear": 3, "ReduceMean": 1},
    ),
    networks.vit: (
        {"x": random(1, 3, 32, 32)},
        {
            "Transpose": 1,
            "FusedConv": 1,
            "Concat": 1,
            "Add": 1,
            "LayerNormalization": 3,
            "Linear": 5,
            "PackedAttention": 1,
            "Gather": 1,
        },
    ),
    networks.bert: (
        networks.tokens(3, 19),
        {
            "Range": 1,
            "Gather": 2,
            "Add": 1,
            "Cast": 1,
            "Where": 1,
            "LayerNormalization": 5,
            "Linear": 8,
            "PackedAttention": 2,
        },
    ),
    networks.whisper: (
        {"x": random(2, 10, 140)},
        {
            "Transpose": 1,
            "FusedConv": 2,
            "Add": 1,
            "LayerNormalization": 3,
            "Linear": 4,
            "PackedAttention": 1,
        },
    ),
}


@pytest.mark.parametrize(("dtype", "tf32"), [("float32", False), ("float32", True), ("float16", False)])
@pytest.mark.parametrize("architecture", ARCHITECTURES, ids=lambda build: build.__name__)
def test_architecture(gpu, architecture, dtype, tf32):
    inputs, launches = ARCHITECTURES[architecture]
    data = architecture(networks.Network(dtype))
    session = check_on_cuda(
        data, as_type(inputs, dtype), tf32=tf32, **({"tolerance": ROUNDED} if tf32 else {})
    )
    assert Counter(step.op_type for step in device_steps(session)) == launches
    assert sum(step.op_type == "Transfer" for step in session.steps) == len(inputs) + 1


@pytest.mark.parametrize(
    "change", ["none", "sequence first", "swapped thirds", "interleaved heads", "a second reader"]
)
def test_attention_is_packed_only_from_thirds_in_order(gpu, change):
    n = networks.Network("float32")
    packed = n.linear(n.input("x", ["batch", "length", 16]), 16, 192)
    if change == "interleaved heads":
        parts = n.op("Split", n.op("Reshape", packed, [0, 0, 2, 96]), [32] * 3, axis=3, outputs=3)
    else:
        parts = [
            n.op("Reshape", part, [0, 0, 2, 32])
            for part in n.op("Split", packed, [64] * 3, axis=2, outputs=3)
        ]
    q, k, v = parts[::-1] if change == "swapped thirds" else parts
    batch, sequence = (1, 0) if change == "sequence first" else (0, 1)
    q, v = (n.op("Transpose", part, perm=[batch, 2, sequence, 3]) for part in (q, v))
    y = n.attend(q, n.op("Transpose", k, perm=[batch, 2, 3, sequence]), v, 32)
    data = n.finish(n.op("Add", y, v) if change == "a second reader" else y)
    for session in (check_on_cuda(data, {"x": random(2, 7, 16)}), ferrule.Session(data, providers=CPU)):
        is_packed = "PackedAttention" in [step.op_type for step in session.steps]
        assert is_packed == (change in ("none", "sequence first", "a second reader"))


def test_one_session_serves_changing_shapes(gpu):
    data = networks.bert(networks.Network("float32"))
    session, reference = ferrule.Session(data, providers=CUDA), ferrule.Session(data, providers=CPU)
    for seed, (batch, length) in enumerate([(1, 5), (4, 40), (1, 5), (2, 1), (0, 3), (3, 64)]):
        inputs = networks.tokens(batch, length, seed)
        assert_matches(session.run(inputs), reference.run(inputs), ROUNDED)


@pytest.mark.parametrize("first", range(0, 200, 25))
def test_random_graphs_split_between_the_gpu_and_the_cpu(gpu, first):
    for seed in range(first, first + 25):
        data, feeds = generate(seed, BLOCKS)
        reference = ferrule.Session(data, providers=CPU)
        placement = ferrule.BySize(gpu_threshold_bytes=1024) if seed % 2 else ferrule.ByPriority()
        session = ferrule.Session(
            data, providers=ferrule.Auto(["cuda", "cpu"]), placement=placement, cuda={"tf32": False}
        )
        assert_split_matches(session, reference, feeds, seed)
