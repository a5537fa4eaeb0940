"""When two runtimes count as agreeing."""

import math
import statistics
from collections.abc import Callable, Mapping

import numpy as np

from bench.inputs import Arrays

TOLERANCE = 1e-4
# Bfloat16 has eight bits of precision. This error leaves a cosine of 0.999.
BFLOAT16_TOLERANCE = 0.044
# Random weights amplify rounding. How much shows in how far ORT differs from itself without its optimizer.
_ROUNDING_FACTOR = 20

# How much further than ORT a quantized model may be from its float32 original.
_QUANTIZATION_FACTOR = 1.1


def relative_error(actual: Arrays, expected: Arrays) -> float:
    """The largest relative L2 error of any output. Wrong names, shapes or types, and NaNs, give infinity."""
    if actual.keys() != expected.keys():
        return math.inf
    worst = 0.0
    for name, reference in expected.items():
        if (actual[name].shape, actual[name].dtype) != (reference.shape, reference.dtype):
            return math.inf
        wide = reference.astype(np.float64)
        distance, norm = float(np.linalg.norm(actual[name] - wide)), float(np.linalg.norm(wide))
        if not math.isfinite(distance) or (distance and not norm):
            return math.inf
        worst = max(worst, distance / norm if distance else 0.0)
    return worst


def random_weight_tolerance(optimized: Arrays, unoptimized: Arrays) -> float:
    """The error allowed with random weights, given ORT's outputs with its optimizer on and off."""
    rounding = relative_error(unoptimized, optimized)
    return max(TOLERANCE, _ROUNDING_FACTOR * rounding) if math.isfinite(rounding) else TOLERANCE


def judge_quantized(
    runs: Mapping[str, Callable[[int], Arrays]], original: Callable[[int], Arrays]
) -> tuple[dict[str, float], str | None]:
    """Each runtime's mean error against the float32 model, and a failure if Ferrule's is too large."""
    expected = [original(seed) for seed in range(8)]
    errors = {
        name: statistics.fmean(relative_error(run(seed), outputs) for seed, outputs in enumerate(expected))
        for name, run in runs.items()
    }
    if errors["Ferrule"] <= _QUANTIZATION_FACTOR * errors["ORT"] < math.inf:
        return errors, None
    return (
        errors,
        f"outputs are {errors['Ferrule']:.2e} from the float32 model's, and ORT's {errors['ORT']:.2e}",
    )
