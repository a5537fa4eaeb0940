"""Exports models from PyTorch into the cache: `python -m bench.export NAME...`.

This runs in the export environment. `python -m bench.models` creates that and calls this for you.
"""

# mypy: allow-subclassing-any

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import onnx
import torch
import torchvision
import transformers
from torch import nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from bench import cache, inputs
from bench.random_weights import fit_batch_norms, randomize

OPSET = 17
# Two inputs must move the output by at least this share of its norm, or a wrong kernel could go unseen.
MIN_OUTPUT_CHANGE = 0.1
# Bounds on the output's root mean square, outside which the activations have died or exploded.
OUTPUT_SCALE = (0.05, 50.0)


@dataclass(frozen=True)
class Recipe:
    model: nn.Module
    make_inputs: Callable[[int], inputs.Arrays]
    output: str
    # The dynamic axes, which the inputs and the output have in common.
    axes: dict[int, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)

    def arguments(self, seed: int) -> tuple[torch.Tensor, ...]:
        return tuple(torch.from_numpy(array) for array in self.make_inputs(seed).values())


class FirstOutput(nn.Module):
    """Gives a Transformers model positional arguments and a single tensor as its result."""

    def __init__(self, model: nn.Module, keywords: list[str]) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, *arguments: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.keywords, arguments, strict=True)))[0]


def vision(name: str) -> Recipe:
    model = torchvision.models.get_model(name).eval()
    randomize(model)
    fit_batch_norms(model, (torch.from_numpy(inputs.images(seed=100, batch=8)["pixel_values"]),))
    return Recipe(model, inputs.images, "logits")


def bert(layers: int, width: int) -> Recipe:
    config = transformers.BertConfig(
        num_hidden_layers=layers, hidden_size=width, intermediate_size=4 * width, num_attention_heads=12
    )
    model = transformers.BertModel(config, add_pooling_layer=False)
    randomize(model)
    # The traced batch is padded, since Transformers may drop a mask that is all ones.
    make_inputs = partial(inputs.tokens, length=24, batch=2)
    wrapped = FirstOutput(model, list(make_inputs(0))).eval()
    return Recipe(wrapped, make_inputs, "last_hidden_state", axes={0: "batch", 1: "length"})


def whisper_tiny_encoder() -> Recipe:
    config = transformers.WhisperConfig(
        d_model=384, encoder_layers=4, encoder_attention_heads=6, encoder_ffn_dim=1536
    )
    model = WhisperEncoder(config)
    randomize(model)
    return Recipe(FirstOutput(model, ["input_features"]).eval(), inputs.spectrogram, "last_hidden_state")


def pretrained_resnet50() -> Recipe:
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    labels = [model.config.id2label[index] for index in range(model.config.num_labels)]
    wrapped = FirstOutput(model, ["pixel_values"]).eval()
    return Recipe(
        wrapped, inputs.images, "logits", axes={0: "batch"}, metadata={"labels": json.dumps(labels)}
    )


RECIPES: dict[str, Callable[[], Recipe]] = {
    "resnet18": partial(vision, "resnet18"),
    "resnet50": partial(vision, "resnet50"),
    "mobilenet_v2": partial(vision, "mobilenet_v2"),
    "efficientnet_b0": partial(vision, "efficientnet_b0"),
    "convnext_tiny": partial(vision, "convnext_tiny"),
    "vit_b_16": partial(vision, "vit_b_16"),
    "minilm": partial(bert, layers=6, width=384),
    "bert_base": partial(bert, layers=12, width=768),
    "whisper_tiny_encoder": whisper_tiny_encoder,
    "resnet50_real": pretrained_resnet50,
}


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


def export(recipe: Recipe, path: Path) -> None:
    names = list(recipe.make_inputs(0))
    with cache.writing(path) as file:
        # Gradients stay on: without them, PyTorch's attention takes a fused path that cannot be exported.
        torch.onnx.export(
            recipe.model,
            recipe.arguments(0),
            file,
            input_names=names,
            output_names=[recipe.output],
            dynamic_axes=dict.fromkeys([*names, recipe.output], recipe.axes),
            opset_version=OPSET,
            dynamo=False,
        )
        if recipe.metadata:
            model = onnx.load(file)
            onnx.helper.set_model_props(model, recipe.metadata)
            onnx.save(model, file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description=__doc__)
    parser.add_argument("names", nargs="+", choices=RECIPES, metavar="NAME", help=", ".join(RECIPES))
    for name in parser.parse_args().names:
        torch.manual_seed(0)
        recipe = RECIPES[name]()
        check_response(name, recipe)
        export(recipe, cache.model_path(name))


if __name__ == "__main__":
    main()
