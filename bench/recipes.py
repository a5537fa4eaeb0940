"""The PyTorch models that the benchmark exports. Runs in the export environment."""

# mypy: allow-subclassing-any

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import torch
import torchvision
import transformers
from torch import nn
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from bench import inputs
from bench.random_weights import fit_batch_norms, randomize


@dataclass(frozen=True)
class Recipe:
    model: nn.Module
    make_inputs: Callable[[int], inputs.Arrays]
    output: str
    # The dynamic axes, which the inputs and the output have in common.
    axes: dict[int, str] = field(default_factory=dict)
    metadata: dict[str, str] = field(default_factory=dict)
    # With `torch.export`, the exporter's optimizer gives all convolutions of one input the same bias.
    survives_optimizer: bool = True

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


class Segmenter(nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.model = torchvision.models.get_model(name, weights_backbone=None)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.model(image)["out"]


class Detector(Segmenter):
    """Ends before the choice of boxes, which rounding would change where the weights are random."""

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        heads = self.model.head(list(self.model.backbone(image).values()))
        return torch.cat([heads["bbox_regression"], heads["cls_logits"]], dim=-1)


def on_images(model: nn.Module, side: int = 224) -> Recipe:
    randomize(model.eval())
    fit_batch_norms(model, (torch.from_numpy(inputs.images(seed=100, batch=8, side=side)["pixel_values"]),))
    return Recipe(model, partial(inputs.images, side=side), "logits")


def vision(name: str) -> Recipe:
    return on_images(torchvision.models.get_model(name))


def segformer_b0() -> Recipe:
    model = transformers.SegformerForSemanticSegmentation(transformers.SegformerConfig(num_labels=19))
    return on_images(FirstOutput(model, ["pixel_values"]), side=512)


def wav2vec2() -> Recipe:
    model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(num_hidden_layers=4))
    randomize(model)
    return Recipe(FirstOutput(model, ["input_values"]).eval(), inputs.waveform, "logits", axes={1: "length"})


def decoder(model: nn.Module) -> Recipe:
    """Reads a prompt, with no cache."""
    randomize(model)
    make_inputs = partial(inputs.prompt, length=24, batch=2)
    wrapped = FirstOutput(model, list(make_inputs(0))).eval()
    return Recipe(wrapped, make_inputs, "last_hidden_state", axes={0: "batch", 1: "length"})


def gpt2() -> Recipe:
    return decoder(transformers.GPT2Model(transformers.GPT2Config(n_layer=4, use_cache=False)))


def llama() -> Recipe:
    config = transformers.LlamaConfig(
        hidden_size=576,
        intermediate_size=1536,
        num_hidden_layers=8,
        num_attention_heads=9,
        num_key_value_heads=3,
        use_cache=False,
    )
    return decoder(transformers.LlamaModel(config))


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
    "deeplab_v3": lambda: on_images(Segmenter("deeplabv3_mobilenet_v3_large"), side=512),
    "segformer_b0": segformer_b0,
    "ssdlite": lambda: replace(
        on_images(Detector("ssdlite320_mobilenet_v3_large"), side=320), survives_optimizer=False
    ),
    "swin_t": partial(vision, "swin_t"),
    "densenet121": partial(vision, "densenet121"),
    "shufflenet_v2": lambda: replace(vision("shufflenet_v2_x1_0"), survives_optimizer=False),
    "wav2vec2": wav2vec2,
    "gpt2": gpt2,
    "llama": llama,
}
