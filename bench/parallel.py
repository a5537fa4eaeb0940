"""How much `parallel_execution` gains or costs, with `intra_threads=1`: python -m bench.parallel"""

import argparse
import time
from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto, helper, numpy_helper

import ferrule
from bench import machine, timing

WIDTH = 256
# The rows of the input, and the layers of each branch.
GRAPHS: dict[str, tuple[int, Sequence[int]]] = {
    "2 branches": (256, [4] * 2),
    "8 branches": (256, [4] * 8),
    "1 long and 8 short branches": (256, [1] * 8 + [8]),
    "1 long branch": (256, [8]),
    "2 tiny branches": (1, [1] * 2),
}


def branches(rows: int, depths: Sequence[int]) -> bytes:
    """Stacks of dense layers that all read the input, and whose results are the outputs."""
    random = np.random.default_rng(0)
    nodes, weights, outputs = [], [], []
    for branch, depth in enumerate(depths):
        value = "x"
        for layer in range(depth):
            name = f"{branch}_{layer}"
            matrix = random.standard_normal((WIDTH, WIDTH), np.float32) / 16
            weights.append(numpy_helper.from_array(matrix, f"w{name}"))
            nodes.append(helper.make_node("MatMul", [value, f"w{name}"], [f"product{name}"]))
            nodes.append(helper.make_node("Relu", [f"product{name}"], [value := f"y{name}"]))
        outputs.append(helper.make_tensor_value_info(value, TensorProto.FLOAT, [rows, WIDTH]))
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [rows, WIDTH])
    graph = helper.make_graph(nodes, "branches", [x], outputs, weights)
    return bytes(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString())


def prepared(model: bytes, threads: int) -> Callable[[], None]:
    session = ferrule.Session(
        model, providers=ferrule.Require("cpu"), parallel_execution=threads > 1, inter_threads=threads
    )
    run = session.prepare()
    run.inputs["x"][...] = np.random.default_rng(1).standard_normal(run.inputs["x"].shape)
    return run.run


def best_seconds(calls: Sequence[Callable[[], None]], rounds: int) -> list[float]:
    """For each call, the median of its best round. Rounds are short, so that some find the cores free."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            best[index] = min(
                best[index], timing.median_seconds({"": call}, 0.03, 1, pause=lambda: time.sleep(0.002))[""]
            )
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2, help="inter_threads")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    print(f"{machine.cpu()}, {machine.usable_cores()} cores\n")
    print(f"| Graph | In order, ms | {arguments.threads} threads, ms | Speedup |\n|---|--:|--:|--:|")
    for name, (rows, depths) in GRAPHS.items():
        model = branches(rows, depths)
        one, many = best_seconds([prepared(model, 1), prepared(model, arguments.threads)], arguments.rounds)
        print(f"| {name} | {one * 1e3:.4g} | {many * 1e3:.4g} | {one / many:.2f} |")


if __name__ == "__main__":
    main()
