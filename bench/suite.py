"""The rows of the tables: a model and an input for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bench import inputs


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    make_inputs: Callable[[int], inputs.Arrays]
    random_weights: bool = True
    # Ferrule's options of these names, and their like for OpenVINO. ORT has neither.
    max_isa: str = "best"
    precision: str = "f32"
    # Values that magnify rounding without bound. They are held fixed while outputs are compared, and the
    # probes show that what leads up to them agrees too.
    pinned: tuple[str, ...] = ()
    probes: tuple[str, ...] = ()
    # For a quantized or float16 model, the float32 one that it was made from.
    original: str | None = None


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
)

_PRETRAINED: list[tuple[str, str, Callable[[int], inputs.Arrays]]] = [
    ("minilm_real_16", "minilm_real", _SHORT),
    ("minilm_real_128", "minilm_real", _LONG),
    ("minilm_real_8x64", "minilm_real", partial(inputs.tokens, length=64, batch=8)),
    ("minilm_real_32x128", "minilm_real", partial(inputs.tokens, length=128, batch=32)),
    ("resnet50_real", "resnet50_real", inputs.images),
    ("resnet50_real_8", "resnet50_real", partial(inputs.images, batch=8)),
]
PRETRAINED = tuple(Row(*row, random_weights=False) for row in _PRETRAINED)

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
# It sums a pitch into huge phases, and then takes the angles of a spectrum that is mostly near zero.
_GENERATOR = "/decoder/decoder/generator/"
_KOKORO = Row(
    "kokoro",
    "kokoro",
    inputs.styled_phonemes,
    random_weights=False,
    pinned=(f"{_GENERATOR}m_source/l_sin_gen/Sin_output_0", f"{_GENERATOR}Concat_3_output_0"),
    probes=(f"{_GENERATOR}m_source/l_sin_gen/CumSum_output_0", f"{_GENERATOR}STFT_output_0"),
)
APPLICATIONS = (*(Row(*row, random_weights=False) for row in _APPLICATIONS), _KOKORO)

# Ends the name of a model that is exported through `torch.export`, and not by tracing.
DYNAMO = "_dynamo"
_ARCHITECTURES: dict[str, Callable[[int], inputs.Arrays]] = {
    "deeplab_v3": partial(inputs.images, side=512),
    "segformer_b0": partial(inputs.images, side=512),
    "ssdlite": partial(inputs.images, side=320),
    "swin_t": inputs.images,
    "densenet121": inputs.images,
    "shufflenet_v2": inputs.images,
    "wav2vec2": inputs.waveform,
    "gpt2": partial(inputs.prompt, length=128),
    "llama": partial(inputs.prompt, length=128),
}
ARCHITECTURES = tuple(
    Row(name + suffix, name + suffix, make_inputs)
    for name, make_inputs in _ARCHITECTURES.items()
    for suffix in ("", DYNAMO)
)

AVX2 = tuple(replace(row, name=f"{row.name}_avx2", max_isa="avx2") for row in SUITE)
BFLOAT16 = tuple(
    replace(row, name=f"{row.name}_bf16", precision="bf16")
    for row in SUITE + PRETRAINED
    if row.name in ("vit_b_16", "bert_base_128", "minilm_real_16", "minilm_real_128")
)

QUANTIZED = (
    Row("minilm_real_int8", "minilm_real_int8", _LONG, original="minilm_real"),
    Row("minilm_real_fused_int8", "minilm_real_fused_int8", _LONG, original="minilm_real"),
    Row("bert_base_int8", "bert_base_int8", _LONG, original="bert_base"),
    Row("resnet50_real_qdq", "resnet50_real_qdq", inputs.images, original="resnet50_real"),
    Row("mobilenet_v2_qdq", "mobilenet_v2_qdq", inputs.images, original="mobilenet_v2"),
)
FLOAT16 = (
    Row("minilm_real_f16", "minilm_real_f16", _LONG, original="minilm_real"),
    Row("bert_base_f16", "bert_base_f16", _LONG, original="bert_base"),
    Row("resnet50_real_f16", "resnet50_real_f16", inputs.images, original="resnet50_real"),
)

# By the name that selects it, each table's title and rows.
TABLES = {
    "suite": ("The suite", SUITE),
    "pretrained": ("Pretrained weights and batches", PRETRAINED),
    "applications": ("Applications", APPLICATIONS),
    "architectures": ("Other architectures", ARCHITECTURES),
    "avx2": ("The suite on AVX2", AVX2),
    "bf16": ("Bfloat16 products", BFLOAT16),
    "int8": ("Int8 models", QUANTIZED),
    "f16": ("Float16 models", FLOAT16),
}
# The rows with default options.
ROWS = SUITE + PRETRAINED + APPLICATIONS + ARCHITECTURES + QUANTIZED + FLOAT16
MODELS = tuple(dict.fromkeys(row.model for row in ROWS))


def select(names: Sequence[str]) -> list[Row]:
    """The rows with these names, in these tables, or with default options on these models."""
    known = dict.fromkeys(
        [*TABLES, *(n for _, rows in TABLES.values() for r in rows for n in (r.model, r.name))]
    )
    if unknown := [name for name in names if name not in known]:
        raise ValueError(
            f"no table, model or row is named {', '.join(unknown)}. Choose from: {', '.join(known)}"
        )
    return [
        row
        for table, (_, rows) in TABLES.items()
        for row in rows
        if table in names or row.name in names or (row.model in names and row in ROWS)
    ]
