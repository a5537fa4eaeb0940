"""Whole networks on the WebGPU provider, and split between it and the CPU, against the CPU provider."""

import json
from collections import Counter
from functools import cache

import numpy as np
import pytest

import ferrule
import gpu_networks as networks
from bench import inputs as bench_inputs
from bench.accuracy import relative_error
from bench.gpu import skeleton
from gpu_splits import assert_split_matches
from graphs import assert_same, random
from random_blocks import BLOCKS
from random_graphs import generate
from webgpu_backends import BOTH, CPU, WEBGPU, check_on_webgpu, device_steps

IMAGES = {"x": random(2, 3, 32, 32)}
SMALL = {
    networks.resnet: IMAGES,
    networks.mobilenet: IMAGES,
    networks.efficientnet: IMAGES,
    networks.convnext: IMAGES,
    networks.vit: {"x": random(1, 3, 32, 32)},
    networks.bert: networks.tokens(3, 19),
    networks.whisper: {"x": random(2, 10, 140)},
}
# What the optimizer leaves of each.
FULL = {
    "resnet18": {"Transpose": 1, "FusedConv": 20, "ChannelsLastMaxPool": 1, "ReduceMean": 1, "Linear": 1},
    "mobilenet_v2": {"Transpose": 1, "FusedConv": 52, "ReduceMean": 1, "Linear": 1},
    "minilm": {
        "Gather": 3,
        "Slice": 1,
        "Cast": 1,
        "ElementwiseChain": 2,
        "LayerNormalization": 13,
        "Linear": 24,
        "PackedAttention": 6,
    },
}
# A device that is fast at products, and slow at all else.
RATES = {"cpu": ferrule.Rates(1e9, 2e10, 1e-7), "webgpu": ferrule.Rates(2e12, 2e9, 2e-5, 1e10, 1e-5)}
POLICIES = {
    "size 4 KiB": ferrule.BySize(1 << 12),
    "size 128 KiB": ferrule.BySize(1 << 17),
    "size 1 MiB": ferrule.BySize(1 << 20),
    "manual": ferrule.Manual({"Conv": "webgpu", "MatMul": "webgpu", "Softmax": "webgpu"}),
    "cost": ferrule.ByCost(RATES),
}


@cache
def full_model(name):
    """Its bytes, its inputs, the sizes that those give its dimensions, and the CPU's outputs."""
    if name == "minilm":
        data, given = skeleton.minilm(), bench_inputs.tokens(0, length=24, batch=2)
        sizes = {"batch_size": 2, "sequence_length": 24}
    else:
        data = getattr(networks, name)(networks.Network("float32"))
        given, sizes = {"x": random(1, 3, 224, 224)}, {"batch": 1}
    return data, given, sizes, ferrule.Session(data, providers=CPU).run(given)


def assert_close(actual, expected):
    assert relative_error(actual, expected) <= 1e-4
    for name, wanted in expected.items():
        assert_same(actual[name], wanted, 1e-4)


@pytest.mark.parametrize("architecture", SMALL, ids=lambda build: build.__name__)
def test_architecture(webgpu, architecture):
    session = check_on_webgpu(webgpu, architecture(networks.Network("float32")), SMALL[architecture])
    assert sum(step.op_type == "Transfer" for step in session.steps) == len(SMALL[architecture]) + 1


@pytest.mark.parametrize("name", FULL)
def test_a_full_model_stays_on_the_device(webgpu, name):
    data, given, _, expected = full_model(name)
    session = ferrule.Session(data, providers=WEBGPU, webgpu=webgpu)
    assert_close(session.run(given), expected)
    assert Counter(step.op_type for step in device_steps(session)) == FULL[name]
    assert sum(step.op_type == "Transfer" for step in session.steps) == len(given) + 1


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("name", FULL)
def test_a_policy_splits_a_full_model(webgpu, name, policy, tmp_path):
    data, given, sizes, expected = full_model(name)
    placement = POLICIES[policy]
    if name == "minilm" and policy == "size 1 MiB":
        # Its largest value has 288 KiB.
        placement = ferrule.BySize(1 << 16)
    session = ferrule.Session(
        data,
        providers=BOTH,
        placement=placement,
        webgpu=webgpu,
        dimension_overrides=sizes,
        profiling=tmp_path / "run",
    )
    assert_close(session.run(given), expected)
    assert {node.provider for node in session.placement} == {"cpu", "webgpu"}
    assert session.fallback_events == []

    trace = json.loads(session.end_profiling().read_text())
    assert trace["hardware"] == session.hardware
    moved = [
        (event["name"], event["args"]["bytes"])
        for event in trace["traceEvents"]
        if event["cat"] == "Transfer"
    ]
    transfers = [step for step in session.steps if step.op_type == "Transfer"]
    assert moved == [(step.name, bytes_of(step.outputs[0])) for step in transfers]
    values = {(step.inputs[0].name, step.inputs[0].step) for step in transfers}
    assert len(values) == len(transfers) >= 2
    assert all(name for name, _ in values)


def bytes_of(type_text):
    dtype, _, sizes = type_text.rstrip("]").partition("[")
    return np.dtype(dtype).itemsize * int(np.prod([int(size) for size in sizes.split(",") if size]))


def test_a_float16_model_runs_in_float32_on_the_device(webgpu):
    data, given = networks.resnet(networks.Network("float16")), {"x": IMAGES["x"].astype(np.float16)}
    session = check_on_webgpu(webgpu, data, given, tolerance=2e-3)
    assert [step.op_type for step in device_steps(session)].count("Cast") == 2


def test_one_session_serves_changing_shapes(webgpu):
    data = networks.bert(networks.Network("float32"))
    session, reference = (
        ferrule.Session(data, providers=WEBGPU, webgpu=webgpu),
        ferrule.Session(data, providers=CPU),
    )
    for seed, (batch, length) in enumerate([(1, 5), (4, 40), (1, 5), (2, 1), (0, 3), (3, 64)]):
        given = networks.tokens(batch, length, seed)
        assert_close(session.run(given), reference.run(given))


@pytest.mark.parametrize("part", range(4))
def test_random_graphs_split_between_the_device_and_the_cpu(webgpu, part, request):
    for seed in range(part, request.config.getoption("--random-graphs") // 5, 4):
        data, feeds = generate(seed, BLOCKS)
        reference = ferrule.Session(data, providers=CPU)
        placement = [ferrule.ByPriority(), ferrule.BySize(1024), ferrule.ByPriority()][seed % 3]
        session = ferrule.Session(data, providers=BOTH, placement=placement, webgpu=webgpu)
        assert_split_matches(session, reference, feeds, seed)
