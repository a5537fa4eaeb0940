"""Trains shapes.onnx on pictures that it draws itself, and draws sample.png.

Needs PyTorch, onnx and Pillow, and takes about a minute on two cores.
"""

# mypy: allow-subclassing-any

import json
import math
import random
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image, ImageDraw
from torch import nn

HERE = Path(__file__).parent
SIZE = 32
# Shapes are drawn larger and scaled down, which gives them the soft edges of a user's resized picture.
CANVAS = 4 * SIZE
EPOCHS = 6
BATCH = 64

# Each outline is a list of corners: (share of a full turn, share of the radius).
OUTLINES = {
    "circle": [(i / 40, 1.0) for i in range(40)],
    "triangle": [(i / 3, 1.0) for i in range(3)],
    "square": [(i / 4, 1.0) for i in range(4)],
    "star": [(i / 10, 0.42 if i % 2 else 1.0) for i in range(10)],
    "cross": [
        (i / 4 + turn, reach) for i in range(4) for turn, reach in ((-0.04, 1), (0.04, 1), (0.125, 0.35))
    ],
}
LABELS = list(OUTLINES)

Colour = tuple[int, ...]


def draw(label: str, ink: Colour, paper: Colour) -> Image.Image:
    radius = random.uniform(0.25, 0.48) * CANVAS
    x, y = (random.uniform(radius, CANVAS - radius) for _ in range(2))
    rotation = random.random()
    polar = [(math.tau * (rotation + turn), radius * reach) for turn, reach in OUTLINES[label]]
    image = Image.new("RGB", (CANVAS, CANVAS), paper)
    ImageDraw.Draw(image).polygon([(x + r * math.cos(a), y + r * math.sin(a)) for a, r in polar], fill=ink)
    return image


def contrasting_colours() -> tuple[Colour, Colour]:
    while True:
        ink, paper = (tuple(random.choices(range(256), k=3)) for _ in range(2))
        if math.dist(ink, paper) > 100:
            return ink, paper


def make_data(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    classes = random.choices(range(len(LABELS)), k=count)
    pictures = [draw(LABELS[index], *contrasting_colours()).resize((SIZE, SIZE)) for index in classes]
    pixels = np.stack([np.asarray(picture) for picture in pictures]).transpose(0, 3, 1, 2)
    return torch.from_numpy(pixels) / 255, torch.tensor(classes)


def conv_norm(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False), nn.BatchNorm2d(outputs)
    )


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv_norm(channels, channels), nn.ReLU(), conv_norm(channels, channels))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.branch(x))


def make_network() -> nn.Module:
    return nn.Sequential(
        conv_norm(3, 16),
        nn.ReLU(),
        nn.MaxPool2d(2),
        conv_norm(16, 32, stride=2),
        nn.ReLU(),
        Residual(32),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(32, len(LABELS)),
    )


def train(network: nn.Module) -> None:
    images, classes = make_data(12_000)
    test_images, test_classes = make_data(1_000)
    optimizer = torch.optim.AdamW(network.parameters())
    steps = EPOCHS * math.ceil(len(images) / BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=0.01, total_steps=steps)
    for epoch in range(EPOCHS):
        network.train()
        for batch in torch.randperm(len(images)).split(BATCH):
            noisy = images[batch] + 0.05 * random.random() * torch.randn_like(images[batch])
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(noisy), classes[batch]).backward()
            optimizer.step()
            schedule.step()
        network.eval()
        with torch.no_grad():
            accuracy = (network(test_images).argmax(1) == test_classes).float().mean()
        print(f"epoch {epoch + 1}: {accuracy:.1%} of unseen pictures right")


def export(network: nn.Module, path: Path) -> None:
    torch.onnx.export(
        nn.Sequential(network, nn.Softmax(dim=1)).eval(),
        (torch.zeros(1, 3, SIZE, SIZE),),
        path,
        input_names=["image"],
        output_names=["probabilities"],
        dynamic_axes={"image": {0: "batch"}, "probabilities": {0: "batch"}},
        opset_version=17,
        dynamo=False,
        # Leaves the batch norms in the file, so that `ferrule explain` has them to fold.
        do_constant_folding=False,
    )
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"labels": json.dumps(LABELS)})
    onnx.save(model, path)


def main() -> None:
    random.seed(0)
    torch.manual_seed(0)
    draw("star", ink=(250, 200, 40), paper=(30, 50, 110)).save(HERE / "sample.png", optimize=True)
    network = make_network()
    train(network)
    export(network, HERE / "shapes.onnx")


if __name__ == "__main__":
    main()
