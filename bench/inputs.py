"""Seeded inputs for each kind of model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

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


def images(seed: int, batch: int = 1, side: int = 224) -> Arrays:
    return {"pixel_values": _patches(np.random.default_rng(seed), (batch, 3, side, side))}


def waveform(seed: int) -> Arrays:
    """Three seconds at 16 kHz."""
    return {"input_values": _patches(np.random.default_rng(seed), (1, 1, 1, 48000))[0, 0]}


def spectrogram(seed: int) -> Arrays:
    """Thirty seconds in Whisper's 80 mel bands."""
    return {"input_features": _patches(np.random.default_rng(seed), (1, 1, 80, 3000))[0]}


def tokens(seed: int, length: int, batch: int = 1) -> Arrays:
    """The first sequence is full. Any others are padded, each shorter than the one before."""
    lengths = length - np.arange(batch) * length // batch
    mask = (np.arange(length) < lengths[:, None]).astype(np.int64)
    words = np.random.default_rng(seed).integers(_FIRST_WORD, _VOCABULARY_SIZE, (batch, length), np.int64)
    return {"input_ids": words * mask, "attention_mask": mask, "token_type_ids": np.zeros_like(mask)}


def prompt(seed: int, length: int, batch: int = 1) -> Arrays:
    arrays = tokens(seed, length, batch)
    del arrays["token_type_ids"]
    return arrays


def file_bytes(seed: int) -> Arrays:
    """The ends of a text file, as magika takes them."""
    text = " ".join(messages_with_topics(seed, 64)[0]).encode()
    return {"bytes": np.frombuffer(text[:2048], np.uint8).astype(np.int32)[None]}


def audio_chunk(seed: int) -> Arrays:
    """32 ms at 16 kHz with 4 ms of context, and the state that earlier chunks left."""
    rng = np.random.default_rng(seed)
    tone = np.sin(np.arange(576) * rng.uniform(0.05, 0.2)) + 0.1 * rng.standard_normal(576)
    state = 0.1 * rng.standard_normal((2, 1, 128), np.float32)
    return {"input": np.asarray(0.3 * tone[None], np.float32), "state": state, "sr": np.array(16000)}


def page(seed: int, height: int, width: int) -> Arrays:
    """Lines of black text on white, from -1 to 1."""
    picture = Image.new("RGB", (width, height), "white")
    for line, text in enumerate(messages_with_topics(seed, height // 48)[0]):
        ImageDraw.Draw(picture).text((8, 48 * line + 8), text, "black", font_size=28)
    return {"x": np.ascontiguousarray(np.asarray(picture).transpose(2, 0, 1)[None] / 127.5 - 1, np.float32)}


def phonemes(seed: int, length: int = 64) -> Arrays:
    """With both noise scales at zero, which makes the voice deterministic."""
    ids = np.random.default_rng(seed).integers(14, 60, (1, length))
    ids[:, 1::2] = 0
    return {"input": ids, "input_lengths": np.array([length]), "scales": np.array([0, 1, 0], np.float32)}


def styled_phonemes(seed: int, length: int = 24) -> Arrays:
    """Between two pads, with a made-up voice."""
    rng = np.random.default_rng(seed)
    ids = np.pad(rng.integers(43, 69, (1, length - 2)), ((0, 0), (1, 1)))
    style = 0.1 * rng.standard_normal((1, 256), np.float32)
    return {"input_ids": ids, "style": style, "speed": np.ones(1, np.float32)}


def messages_with_topics(seed: int, count: int) -> tuple[list[str], NDArray[np.int64]]:
    """Made-up words, of which each of four topics prefers its own."""
    syllables = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
    words = [first + second for first in syllables for second in syllables[::5]]
    rng = np.random.default_rng(seed)
    topics = rng.integers(0, 4, count)
    picks = (rng.zipf(1.2, (count, 24)) + 7 * topics[:, None] * rng.integers(0, 2, (count, 24))) % len(words)
    return [" ".join(words[pick] for pick in row).capitalize() for row in picks], topics


def messages(seed: int, count: int) -> Arrays:
    return {"X": np.array(messages_with_topics(seed, count)[0], object)[:, None]}
