"""The rows of the tables: a model and an input for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bench import inputs


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    make_inputs: Callable[[int], inputs.Arrays]
    random_weights: bool = True


_SHORT = partial(inputs.tokens, length=16)
_LONG = partial(inputs.tokens, length=128)

SUITE = (
    Row("resnet18", "resnet18", inputs.images),
    Row("resnet50", "resnet50", inputs.images),
    Row("mobilenet_v2", "mobilenet_v2", inputs.images),
    Row("efficientnet_b0", "efficientnet_b0", inputs.images),
    Row("convnext_tiny", "convnext_tiny", inputs.images),
    Row("vit_b_16", "vit_b_16", inputs.images),
    Row("minilm_16", "minilm", _SHORT),
    Row("minilm_128", "minilm", _LONG),
    Row("bert_base_128", "bert_base", _LONG),
    Row("whisper_tiny_encoder", "whisper_tiny_encoder", inputs.spectrogram),
    Row("minilm_real_16", "minilm_real", _SHORT, random_weights=False),
    Row("minilm_real_128", "minilm_real", _LONG, random_weights=False),
    Row("minilm_real_8x64", "minilm_real", partial(inputs.tokens, length=64, batch=8), random_weights=False),
    Row("resnet50_real", "resnet50_real", inputs.images, random_weights=False),
)

# Models as their applications ship them.
_APPLICATIONS: list[tuple[str, str, Callable[[int], inputs.Arrays]]] = [
    ("magika", "magika", inputs.file_bytes),
    ("silero_vad", "silero_vad", inputs.audio_chunk),
    ("ocr_detect", "ocr_detect", partial(inputs.page, height=480, width=640)),
    ("ocr_orient", "ocr_orient", partial(inputs.page, height=48, width=192)),
    ("ocr_recognize", "ocr_recognize", partial(inputs.page, height=48, width=320)),
    ("piper", "piper", inputs.phonemes),
    ("text_forest_1", "text_forest", partial(inputs.messages, count=1)),
    ("text_forest_256", "text_forest", partial(inputs.messages, count=256)),
]
APPLICATIONS = tuple(Row(*row, random_weights=False) for row in _APPLICATIONS)

TABLES = {"The suite": SUITE, "Applications": APPLICATIONS}
ROWS = SUITE + APPLICATIONS
MODELS = tuple(dict.fromkeys(row.model for row in ROWS))


def select(names: Sequence[str]) -> list[Row]:
    """The rows with these names or on these models, in the table's order."""
    known = dict.fromkeys(name for row in ROWS for name in (row.model, row.name))
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"no model or row is named {', '.join(unknown)}. Choose from: {', '.join(known)}")
    return [row for row in ROWS if row.name in names or row.model in names]
