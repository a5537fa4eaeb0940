"""The placement ByCost, with the WebGPU provider as its device."""

import itertools
import math
from dataclasses import astuple, replace

import numpy as np
import pytest

import ferrule
from command_line import call, report
from graphs import assert_same, model, random
from webgpu_backends import BOTH, CPU, WEBGPU

HOST = ferrule.Rates(1e10, 1e10, 1e-7)
DEVICE = ferrule.Rates(1e12, 1e11, 1e-5, 1e10, 1e-5)
LAYER = model(
    "g (float[rows,256] x) => (float[rows,256] y) { p = MatMul(x, w)  y = Relu(p) }", {"w": random(256, 256)}
)


def load(data, webgpu, rates=None, providers=BOTH, **policy):
    placement = ferrule.ByCost({"cpu": HOST, "webgpu": DEVICE} if rates is None else rates, **policy)
    return ferrule.Session(data, providers=providers, placement=placement, webgpu=webgpu, optimize=False)


def providers_of(session):
    return [node.provider for node in session.placement]


class RandomGraph:
    """Matrices of 24 rows, whose nodes are (operator, inputs, flops). The device declines Sin."""

    ROWS = 24

    def __init__(self, rng):
        self.widths, self.weights, self.nodes = {"x": 16}, {}, {}
        for index in range(rng.integers(2, 10)):
            name, source = f"v{index}", rng.choice(list(self.widths)[-4:])
            op_type = rng.choice(["MatMul", "MatMul", "Add", "Tanh", "Sin", "Softmax"])
            inputs, width, flops = [source], self.widths[source], 0
            if op_type == "MatMul":
                inputs.append(f"w{index}")
                depth, width = width, int(rng.choice([1, 16, 200]))
                self.weights[inputs[1]] = random(depth, width, seed=index) / depth
                flops = 2 * self.ROWS * depth * width
            elif op_type == "Add":
                inputs.append(rng.choice([other for other, own in self.widths.items() if own == width]))
            self.widths[name], self.nodes[name] = width, (op_type, inputs, flops)
        read = {value for _, inputs, _ in self.nodes.values() for value in inputs}
        self.outputs = [name for name in self.nodes if name not in read or rng.random() < 0.2]

    def data(self):
        outputs = ", ".join(f"float[?,?] {name}" for name in self.outputs)
        body = " ".join(
            f'["{name}"] {name} = {op}({", ".join(inputs)})' for name, (op, inputs, _) in self.nodes.items()
        )
        return model(f"g (float[{self.ROWS},16] x) => ({outputs}) {{ {body} }}", self.weights)

    def size(self, value):
        return self.weights[value].nbytes if value in self.weights else 4 * self.ROWS * self.widths[value]

    def seconds(self, places, rates):
        """By the formulas of docs/placement.md."""
        total = 0
        for name, (op_type, inputs, flops) in self.nodes.items():
            if op_type == "Sin" and places[name] != "cpu":
                return math.inf
            own, touched = rates[places[name]], sum(map(self.size, [name, *inputs]))
            total += own.launch_seconds + max(flops / own.flops_per_second, touched / own.bytes_per_second)
        for value in self.widths:
            readers = {places[name] for name, (_, inputs, _) in self.nodes.items() if value in inputs}
            if (readers | ({"cpu"} if value in self.outputs else set())) - {places.get(value, "cpu")}:
                total += (
                    rates["webgpu"].transfer_seconds
                    + self.size(value) / rates["webgpu"].transfer_bytes_per_second
                )
        return total


def test_it_equals_brute_force_on_small_random_graphs(lavapipe):
    mixed = 0
    for seed in range(150):
        rng = np.random.default_rng(seed)
        graph = RandomGraph(rng)
        typical = ferrule.Rates(1e11, 1e10, 1e-6, 1e10, 1e-6)
        rates = {
            "cpu": HOST,
            "webgpu": ferrule.Rates(*(value * 10 ** rng.uniform(-1, 1) for value in astuple(typical))),
        }
        session = load(graph.data(), lavapipe, rates)
        chosen = {node.node: node.provider for node in session.placement}
        splits = itertools.product(rates, repeat=len(graph.nodes))
        best = min(graph.seconds(dict(zip(graph.nodes, split, strict=True)), rates) for split in splits)
        assert graph.seconds(chosen, rates) == pytest.approx(best, rel=1e-9), seed
        assert session.cost_estimate.seconds == pytest.approx(best, rel=1e-9), seed
        assert session.cost_estimate.cpu_seconds == pytest.approx(
            graph.seconds(dict.fromkeys(chosen, "cpu"), rates)
        )
        mixed += len(set(chosen.values())) == 2
        if seed < 20:
            given = {"x": random(graph.ROWS, 16)}
            for name, expected in ferrule.Session(graph.data(), providers=CPU).run(given).items():
                assert_same(session.run(given)[name], expected, 1e-4)
    assert mixed > 20


def test_typical_sizes_decide_and_fix_nothing(lavapipe):
    small = load(LAYER, lavapipe)
    assert (providers_of(small), small.cost_estimate.open_dimensions) == (["cpu", "cpu"], ["rows"])
    assert [node.declined for node in small.placement] == [
        {"webgpu": "ByCost keeps it on CPU, since the transfers would cost more than it gains"},
        {"webgpu": "ByCost expects CPU to be faster"},
    ]
    large = load(LAYER, lavapipe, typical_sizes={"rows": 512})
    assert (providers_of(large), large.cost_estimate.open_dimensions) == (["webgpu", "webgpu"], [])
    assert large.info.outputs[0].shape == ("rows", 256)
    assert_same(large.run({"x": random(3, 256)})["y"], small.run({"x": random(3, 256)})["y"])


def test_a_node_that_the_device_cannot_take_at_the_typical_sizes_stays_on_the_cpu(lavapipe):
    session = load(LAYER, lavapipe, typical_sizes={"rows": 10**7})
    assert providers_of(session) == ["cpu", "cpu"]
    assert "past the adapter's limit" in session.placement[0].declined["webgpu"]


def test_sizes_at_which_the_model_cannot_run_give_no_estimate(lavapipe):
    data = model("g (float[n,4,h] x) => (float[n,4,?] y) { y = Conv(x, w) }", {"w": random(4, 4, 3)})
    assert "cannot run with h as 1" in load(data, lavapipe, typical_sizes={"n": 8}).cost_estimate.reason
    with pytest.raises(ferrule.Error, match="cannot run at ByCost's typical_sizes"):
        load(data, lavapipe, typical_sizes={"n": 8, "h": 1})


def test_the_order_of_the_providers_does_not_matter(lavapipe):
    session = load(LAYER, lavapipe, providers=ferrule.Auto(["cpu", "webgpu"]), typical_sizes={"rows": 512})
    assert providers_of(session) == ["webgpu", "webgpu"]
    assert session.placement[0].declined == {"cpu": "ByCost expects WebGPU to be faster"}


@pytest.mark.parametrize("best", ["webgpu", "openvino"])
def test_the_best_of_several_devices_is_taken(lavapipe, best):
    rates = {"cpu": HOST, "webgpu": DEVICE, "openvino": DEVICE, best: replace(DEVICE, flops_per_second=5e12)}
    session = load(
        LAYER, lavapipe, rates, ferrule.Auto(["webgpu", "openvino", "cpu"]), typical_sizes={"rows": 512}
    )
    assert providers_of(session) == [best, best]


def test_the_body_of_a_branch_is_priced_by_itself(lavapipe):
    data = model(
        """g (float[512,256] x, bool c) => (float[?,?] y) { y = If(c) <
        then_branch = a () => (float[?,?] p) { p = MatMul(x, w) },
        else_branch = b () => (float[?,?] s) { s = ReduceMax(w) }> }""",
        {"w": random(256, 256)},
    )
    session = load(data, lavapipe)
    assert {node.op_type: node.provider for node in session.placement} == {
        "If": "cpu",
        "MatMul": "webgpu",
        "ReduceMax": "cpu",
    }
    assert_same(
        session.run({"x": random(512, 256), "c": np.array(True)})["y"], random(512, 256) @ random(256, 256)
    )


def test_rates_are_measured_once(lavapipe):
    estimate = load(LAYER, lavapipe, {}).cost_estimate
    assert estimate
    assert estimate.rates == {
        name: ferrule.measure_rates(name, webgpu=lavapipe) for name in ("cpu", "webgpu")
    }
    for rates in estimate.rates.values():
        assert all(0 < value < math.inf for value in astuple(rates)[:3])
    assert load(LAYER, lavapipe, {"CPU": HOST}).cost_estimate.rates == {**estimate.rates, "cpu": HOST}


def test_without_rates_it_is_by_priority_and_says_so(lavapipe, capfd):
    session = load(LAYER, lavapipe, {"cpu": HOST}, measure=False)
    assert providers_of(session) == ["webgpu", "webgpu"]
    assert (bool(session.cost_estimate), session.cost_estimate.reason) == (
        False,
        "no rates are given for WebGPU",
    )
    assert "ByCost places nodes as ByPriority does, since no rates" in capfd.readouterr().err
    assert ferrule.Session(LAYER).cost_estimate.reason == "the placement is not ByCost"
    assert load(LAYER, {"device_id": 99}).cost_estimate.reason == "only one provider has started"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"providers": WEBGPU}, r"ByCost puts nodes on 'cpu', which contradicts Require"),
        ({"rates": {"gpu": DEVICE}}, "ByCost names 'gpu', which is no provider"),
        ({"rates": {"cpu": HOST, "CPU": HOST}}, "twice"),
        ({"rates": {"cpu": replace(HOST, flops_per_second=0)}}, "a flops_per_second of 0"),
        ({"rates": {"cpu": replace(HOST, launch_seconds=math.nan)}}, "a launch_seconds of nan"),
        ({"rates": {"cpu": DEVICE}}, "gives the CPU rates for transfers"),
        ({"typical_sizes": {"row": 4}}, "typical_sizes names 'row', which is no dimension of an input"),
        ({"typical_sizes": {"rows": 0}}, "must be positive"),
    ],
)
def test_a_bad_policy_is_refused(lavapipe, arguments, message):
    with pytest.raises(ferrule.Error, match=message):
        load(LAYER, lavapipe, **arguments)


def test_rates_of_another_type_are_refused(lavapipe):
    with pytest.raises(TypeError, match=r"must hold ferrule\.Rates, not dict"):
        load(LAYER, lavapipe, {"cpu": {}})


def test_the_command_line_explains_it(lavapipe, tmp_path):
    (tmp_path / "m.onnx").write_bytes(LAYER)
    words = f"explain {tmp_path}/m.onnx --providers webgpu,cpu --webgpu-allow-software --placement by-cost"
    estimate = report(f"{words}:rows=8")["cost_estimate"]
    assert (estimate["in_use"], estimate["open_dimensions"], list(estimate["rates"])) == (
        True,
        [],
        ["cpu", "webgpu"],
    )
    assert 0 < estimate["seconds"] <= estimate["cpu_seconds"]
    text = call(words).stdout
    assert all(part in text for part in ("GFLOP/s", "estimate as placed", "counted as 1", "on Vulkan"))
    assert "expected NAME=SIZE" in call(f"{words}:rows", 2).stderr
