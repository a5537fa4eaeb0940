"""Seeded inputs for each kind of model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

# BERT's vocabulary, which MiniLM shares. Ids below the first word are special or unused tokens.
_FIRST_WORD = 1000
_VOCABULARY_SIZE = 30522


def _patches(rng: np.random.Generator, shape: tuple[int, int, int, int]) -> NDArray[np.float32]:
    """Noise at several scales. White noise alone pools to nearly the same features for every seed."""
    batch, channels, height, width = shape
    scales = (1, 4, 16, 64, 256)
    total = np.zeros(shape)
    for scale in scales:
        coarse = rng.standard_normal((batch, channels, -(-height // scale), -(-width // scale)))
        fine = coarse[:, :, np.arange(height) // scale][:, :, :, np.arange(width) // scale]
        total += fine * rng.uniform(0.5, 1.5, (batch, 1, 1, 1))
    return np.asarray(total / len(scales) ** 0.5, np.float32)


def images(seed: int, batch: int = 1) -> Arrays:
    return {"pixel_values": _patches(np.random.default_rng(seed), (batch, 3, 224, 224))}


def spectrogram(seed: int) -> Arrays:
    """Thirty seconds in Whisper's 80 mel bands."""
    return {"input_features": _patches(np.random.default_rng(seed), (1, 1, 80, 3000))[0]}


def tokens(seed: int, length: int, batch: int = 1) -> Arrays:
    """The first sequence is full. Any others are padded, each shorter than the one before."""
    lengths = length - np.arange(batch) * length // batch
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    words = np.random.default_rng(seed).integers(_FIRST_WORD, _VOCABULARY_SIZE, (batch, length), np.int64)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}
