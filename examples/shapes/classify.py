"""Names the geometric shape in a picture, with the small network that train.py made."""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

import ferrule

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, default=HERE / "sample.png", help="default: a star")
    path = parser.parse_args().image
    try:
        picture = Image.open(path).convert("RGB").resize((32, 32))
    except OSError as error:
        raise SystemExit(f"error: cannot read a picture from {path}: {error}") from None
    image = np.asarray(picture, np.float32).transpose(2, 0, 1)[None] / 255

    session = ferrule.Session(HERE / "shapes.onnx")
    probabilities = session.run({"image": image})["probabilities"][0]

    labels = json.loads(session.info.metadata["labels"])
    for index in np.argsort(-probabilities)[:3]:
        print(f"{probabilities[index]:6.1%}  {labels[index]}")


if __name__ == "__main__":
    main()
