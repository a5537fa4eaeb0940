"""The parts of the benchmark that decide what its table says."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest

import ferrule
from bench import accuracy, cache, costs, export_environment, inputs, machine, suite, timing
from bench.report import Cost, Report, Result, as_json, as_text


def outputs(**values: Any) -> inputs.Arrays:
    return {name: np.array(value, np.float32) for name, value in values.items()}


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        (outputs(y=[3, 4]), outputs(y=[3, 4]), 0),
        (outputs(y=[3, 5]), outputs(y=[3, 4]), 0.2),
        (outputs(y=[1000], z=[3]), outputs(y=[1000], z=[2]), 0.5),
        (outputs(y=[0]), outputs(y=[0]), 0),
        (outputs(y=[1]), outputs(y=[0]), math.inf),
        (outputs(y=[math.nan]), outputs(y=[1]), math.inf),
        (outputs(y=[1]), outputs(y=[math.nan]), math.inf),
        (outputs(y=[[3, 4]]), outputs(y=[3, 4]), math.inf),
        (outputs(z=[1]), outputs(y=[1]), math.inf),
        ({"y": np.ones(1, np.float64)}, outputs(y=[1]), math.inf),
    ],
)
def test_relative_error(actual: inputs.Arrays, expected: inputs.Arrays, error: float) -> None:
    assert accuracy.relative_error(actual, expected) == pytest.approx(error)


@pytest.mark.parametrize(
    ("unoptimized", "tolerance"), [(1, 1e-4), (1 + 2**-14, 20 * 2**-14), (math.nan, 1e-4)]
)
def test_tolerance_follows_the_references_own_rounding(unoptimized: float, tolerance: float) -> None:
    assert accuracy.random_weight_tolerance(outputs(y=[1]), outputs(y=[unoptimized])) == pytest.approx(
        tolerance
    )


@pytest.mark.parametrize("row", suite.SUITE, ids=lambda row: row.name)
def test_inputs_depend_on_the_seed_alone(row: suite.Row) -> None:
    first = row.make_inputs(0)
    assert accuracy.relative_error(row.make_inputs(0), first) == 0
    assert accuracy.relative_error(row.make_inputs(1), first) > 0.1
    assert all(array.flags.c_contiguous for array in first.values())


def test_a_batch_of_tokens_is_padded() -> None:
    batch = inputs.tokens(0, length=8, batch=4)
    assert batch["attention_mask"].sum(axis=1).tolist() == [8, 6, 4, 2]
    assert np.array_equal(batch["input_ids"] != 0, batch["attention_mask"])


def test_rows_are_selected_by_name_or_model() -> None:
    rows = suite.select(["minilm_real_16", "minilm", "resnet50"])
    assert [row.name for row in rows] == ["resnet50", "minilm_16", "minilm_128", "minilm_real_16"]
    assert suite.select(suite.MODELS) == list(suite.ROWS)
    with pytest.raises(ValueError, match=r"resnet19.*resnet18"):
        suite.select(["resnet50", "resnet19"])


def test_runtimes_take_turns_after_a_pause_and_outliers_do_not_count() -> None:
    now = 0.0
    events: list[str] = []
    durations = {"a": iter([9, 1, 1]), "b": iter([4, 6])}

    def call(name: str) -> None:
        nonlocal now
        now += next(durations[name])
        events.append(name)

    calls = {"a": lambda: call("a"), "b": lambda: call("b")}
    medians = timing.median_seconds(calls, 4, rounds=2, clock=lambda: now, pause=lambda: events.append(" "))
    assert "".join(events) == " a b b aa"
    assert medians == {"a": 1, "b": 5}


@pytest.fixture
def report() -> Report:
    results = [
        Result("win", 2, 1e9, {"Ferrule": 1e-6}, {"Ferrule": 0.01, "ORT": 0.08}),
        Result("loss", 2, 1e9, {"Ferrule": 2e-6}, {"Ferrule": 0.02, "ORT": 0.01}),
        Result("wrong", 2, 1e9, {"Ferrule": math.inf}, failure="outputs differ"),
        Result("unsupported", 1, failure="no such operator"),
    ]
    return Report("Some CPU", 2, 100.0, {"Ferrule": "1.0", "ORT": "2.0"}, results)


def test_table_shows_wins_losses_and_failures(report: Report) -> None:
    text = as_text(report)
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines() if "|" in line]
    assert rows[0] == ["Model", "Threads", "GFLOP", "Ferrule", "ORT", "vs ORT", "Of limit", "Error"]
    assert rows[2:] == [
        ["win", "2", "1.00", "10.00", "80.00", "8.00x", "50%", "1.0e-06"],
        ["loss", "2", "1.00", "20.00", "10.00", "0.50x!", "25%", "2.0e-06"],
        ["wrong", "2", "1.00", "failed", "", "", "", "inf"],
        ["unsupported", "1", "", "failed", "", "", "", ""],
    ]
    assert "2-thread geometric mean vs ORT: 2.00x; slower on: loss" in text
    assert "FAILED unsupported (1-thread): no such operator" in text


def test_each_table_has_its_own_mean_and_names_a_missing_peer(report: Report) -> None:
    report.versions["OpenVINO"] = "3.0"
    report.results[1].table, report.results[1].remark = "Applications", "OpenVINO cannot run it"
    first, second = as_text(report).split("Applications")
    assert "vs ORT: 8.00x" in first
    assert "vs ORT: 0.50x" in second
    assert "loss: OpenVINO cannot run it" in second


def test_table_claims_no_share_of_a_limit_that_was_not_measured(report: Report) -> None:
    report.fma_limit_gflops = None
    assert "limit" not in as_text(report)


def test_json_holds_failed_rows_too(report: Report) -> None:
    results = json.loads(as_json(report))["results"]
    assert results[0]["seconds"] == {"Ferrule": 0.01, "ORT": 0.08}
    assert (results[2]["errors"], results[2]["failure"]) == ({"Ferrule": None}, "outputs differ")


def test_cpu_is_described_by_its_widest_vectors() -> None:
    assert machine.describe_cpu("model name\t: Chip 9\nflags\t: sse avx2 avx512f\n") == "Chip 9 (AVX-512)"
    assert machine.describe_cpu("Features\t: fp asimd\n").endswith("(NEON)")


def test_an_interrupted_write_leaves_the_cache_as_it_was(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = cache.model_path("model")
    assert path == tmp_path / "ferrule" / "models" / "model.onnx"
    with cache.writing(path) as file:
        file.write_text("whole")

    def interrupted_write():
        with cache.writing(path) as file:
            file.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted_write()
    assert [entry.read_text() for entry in path.parent.iterdir()] == ["whole"]


def test_export_environment_prefers_micromamba(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "pip" in export_environment.creation_commands(tmp_path / "env")[-1]
    (tmp_path / "micromamba").touch(mode=0o755)
    assert "conda-forge" in export_environment.creation_commands(tmp_path / "env")[-1]


def test_a_table_is_selected_whole_and_a_model_only_with_default_options() -> None:
    assert suite.select(["avx2"]) == list(suite.AVX2)
    assert [row.name for row in suite.select(["bert_base", "vit_b_16_bf16"])] == [
        "bert_base_128",
        "vit_b_16_bf16",
    ]


def test_a_table_has_columns_only_for_what_it_was_timed_against(report: Report) -> None:
    report.results[1].table, report.results[1].seconds = "Narrow", {"Ferrule": 0.01, "float32": 0.02}
    report.costs = [Cost("A call", "µs", 1.25, 7)]
    first, second = as_text(report).split("Narrow")
    assert "vs float32" not in first
    assert "vs float32: 2.00x" in second
    assert "vs ORT" not in second
    assert "| A call, µs |    1.25 |   7 |" in second


@pytest.mark.parametrize(("ours", "fails"), [(1.05, False), (1.12, True), (math.nan, True)])
def test_a_quantized_model_may_be_a_tenth_further_off_than_on_ort(ours: float, fails: bool) -> None:
    runs = {"Ferrule": lambda seed: outputs(y=[10 + ours]), "ORT": lambda seed: outputs(y=[9])}
    errors, failure = accuracy.judge_quantized(runs, lambda seed: outputs(y=[10]))
    assert errors["ORT"] == pytest.approx(0.1)
    assert (failure is not None) == fails


def test_the_nodes_of_the_chain_stay_apart() -> None:
    assert len(ferrule.Session(costs.chain(6)).steps) == 6
