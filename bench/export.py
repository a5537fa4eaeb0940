"""Exports models from PyTorch into the cache: `python -m bench.export NAME...`.

This runs in the export environment. `python -m bench.models` creates that and calls this for you.
"""

import argparse
from pathlib import Path

import onnx
import torch

from bench import cache
from bench.recipes import RECIPES, Recipe
from bench.suite import DYNAMO

OPSET = 17
# Two inputs must move the output by at least this share of its norm, or a wrong kernel could go unseen.
MIN_OUTPUT_CHANGE = 0.1
# Bounds on the output's root mean square, outside which the activations have died or exploded.
OUTPUT_SCALE = (0.05, 50.0)


def check_response(name: str, recipe: Recipe) -> None:
    with torch.no_grad():
        first, second = (recipe.model(*recipe.arguments(seed)) for seed in (0, 1))
    scale = float(first.square().mean().sqrt())
    change = float((first - second).norm() / first.norm())
    summary = (
        f"{name}: outputs have a root mean square of {scale:.2f} and change by {change:.0%} with the input"
    )
    if not (OUTPUT_SCALE[0] < scale < OUTPUT_SCALE[1] and change > MIN_OUTPUT_CHANGE):
        raise SystemExit(f"error: {summary}, so comparing them would prove little.")
    print(summary, flush=True)


def export(recipe: Recipe, path: Path, dynamo: bool = False) -> None:
    names = list(recipe.make_inputs(0))
    settings: dict[str, object]
    if dynamo:
        # This exporter starts at opset 18, and takes the shapes as the model's arguments are nested.
        shapes = (dict.fromkeys(recipe.axes, torch.export.Dim.DYNAMIC),) * len(names)
        settings = {
            "dynamic_shapes": (shapes,) if recipe.axes else None,
            "external_data": False,
            "optimize": recipe.survives_optimizer,
        }
    else:
        settings = {
            "dynamic_axes": dict.fromkeys([*names, recipe.output], recipe.axes),
            "opset_version": OPSET,
        }
    with cache.writing(path) as file:
        # Gradients stay on: without them, PyTorch's attention takes a fused path that cannot be exported.
        torch.onnx.export(
            recipe.model,
            recipe.arguments(0),
            file,
            input_names=names,
            output_names=[recipe.output],
            dynamo=dynamo,
            **settings,
        )
        if recipe.metadata:
            model = onnx.load(file)
            onnx.helper.set_model_props(model, recipe.metadata)
            onnx.save(model, file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description=__doc__)
    parser.add_argument(
        "names",
        nargs="+",
        choices=[name + suffix for name in RECIPES for suffix in ("", DYNAMO)],
        metavar="NAME",
        help=f"{', '.join(RECIPES)}; with {DYNAMO} at its end, through torch.export",
    )
    for name in parser.parse_args().names:
        torch.manual_seed(0)
        recipe = RECIPES[name.removesuffix(DYNAMO)]()
        check_response(name, recipe)
        export(recipe, cache.model_path(name), name.endswith(DYNAMO))


if __name__ == "__main__":
    main()
