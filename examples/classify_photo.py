"""Classifies a photo with microsoft/resnet-50, which `python -m bench.models resnet50_real` exports."""

import argparse
import json
import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

import ferrule

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
MODEL = CACHE / "ferrule" / "models" / "resnet50_real.onnx"
MEAN = (0.485, 0.456, 0.406)
DEVIATION = (0.229, 0.224, 0.225)


def load_photo(path: Path) -> NDArray[np.float32]:
    """Scales the shorter side to 256 pixels, takes the central 224 by 224 and normalizes the colours."""
    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    centre = ImageOps.crop(ImageOps.fit(photo, (256, 256)), border=16)
    pixels = (np.asarray(centre) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--compare", action="store_true", help="also print the error against ONNX Runtime")
    args = parser.parse_args()
    if not MODEL.exists():
        raise SystemExit(f"error: {MODEL} is missing. Make it with: python -m bench.models resnet50_real")
    try:
        inputs = {"pixel_values": load_photo(args.photo)}
    except OSError as error:
        raise SystemExit(f"error: cannot read a photo from {args.photo}: {error}") from None

    session = ferrule.Session(MODEL, intra_threads=0)
    logits = session.run(inputs)["logits"][0]

    labels = json.loads(session.info.metadata["labels"])
    odds = np.exp(logits - logits.max())
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():6.1%}  {labels[index]}")

    if args.compare:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        expected = onnxruntime.InferenceSession(MODEL).run(None, inputs)[0][0]
        difference = np.linalg.norm(logits - expected) / np.linalg.norm(expected)
        print(f"\nrelative L2 error against ONNX Runtime: {difference:.1e}")


if __name__ == "__main__":
    main()
