"""Real clients of ONNX Runtime do their jobs on Ferrule, and give what they give there."""

import io
import json
import os
import subprocess
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import clients
from bench import models
from ferrule import ort
from graphs import assert_same

SENTENCE = "The ferry leaves the harbour an hour before dawn."
PHONEMES = "ðə fˈɛɹi lˈiːvz ðə hˈɑːɹbɚ ɐn ˈaʊɚ bᵻfˈoːɹ dˈɔːn"  # noqa: RUF001
RATE, VOICE_RATE = 16000, 22050
PAUSE = 2 * RATE


@pytest.fixture(scope="module")
def voice():
    """The model, with its configuration beside it."""
    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    hf_hub_download("rhasspy/piper-voices", f"{name}.json")
    return hf_hub_download("rhasspy/piper-voices", name)


@pytest.fixture(scope="module")
def spoken(voice):
    return clients.on_both("piper", voice, SENTENCE)


@pytest.fixture(scope="module")
def recording(spoken):
    """A pause, the sentence, a pause, the sentence and a pause; and where the speech is."""
    samples = spoken[0][0]
    speech = np.interp(np.arange(0, len(samples), VOICE_RATE / RATE), np.arange(len(samples)), samples)
    silence = np.zeros(PAUSE)
    starts = (PAUSE, 2 * PAUSE + len(speech))
    return np.concatenate([silence, speech, silence, speech, silence]).astype(np.float32), [
        (start, start + len(speech)) for start in starts
    ]


def assert_finds_speech(theirs, ours, spans):
    assert ours == theirs
    np.testing.assert_allclose([(span["start"], span["end"]) for span in ours], spans, atol=RATE / 2)


def picture_of(*lines):
    picture = Image.new("RGB", (700, 80 * len(lines) + 40), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(picture).text((30, 30 + 80 * row), line, "black", ImageFont.load_default(40))
    picture.save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_magika_names_file_types():
    table = json.dumps([{"id": number, "name": f"row {number}"} for number in range(40)], indent=1)
    files = [Path(__file__).read_bytes(), table.encode(), picture_of("A picture")]
    theirs, ours = clients.on_both("magika", files)
    assert [label for label, _ in ours] == [label for label, _ in theirs] == ["python", "json", "png"]
    assert [score for _, score in ours] == pytest.approx([score for _, score in theirs], abs=1e-4)


def test_piper_speaks(spoken):
    (expected, _), (steady, noisy) = spoken
    assert_same(steady, expected, 1e-3)
    # Each runtime has its own random numbers.
    assert len(noisy) == pytest.approx(len(steady), rel=0.3)
    assert noisy.std() == pytest.approx(steady.std(), rel=0.5)


def test_faster_whisper_finds_speech(recording):
    audio, spans = recording
    assert_finds_speech(*clients.on_both("faster_whisper", audio), spans)


def test_sileros_model_finds_speech(recording):
    audio, spans = recording
    theirs, ours = clients.on_both("silero_file", models.fetch(["silero_vad"])["silero_vad"], audio)
    assert_same(ours, theirs, 1e-3)
    assert ours[: PAUSE // 512].max() < 0.2
    assert all(np.median(ours[start // 512 : end // 512]) > 0.9 for start, end in spans)


def test_rapidocr_reads_a_picture():
    theirs, ours = clients.on_both("rapidocr", picture_of("Harbour 2468", "Timetable"))
    assert [(box, text) for box, text, _ in ours] == [(box, text) for box, text, _ in theirs]
    assert [text.replace(" ", "") for _, text, _ in ours] == ["Harbour2468", "Timetable"]
    assert [score for *_, score in ours] == pytest.approx([score for *_, score in theirs], abs=1e-3)


def test_pipelines_predict():
    flowers, kinds = load_iris(return_X_y=True)
    flowers, names = flowers.astype(np.float32), np.array(["setosa", "versicolor", "virginica"])[kinds]
    # Distances between these never tie.
    jittered = flowers + np.random.default_rng(0).normal(0, 0.01, flowers.shape).astype(np.float32)
    texts = np.array(
        ["the train is late", "rain is coming tonight", "a late train again", "heavy rain and wind"], object
    )
    pipelines = [
        (
            make_pipeline(StandardScaler(), RandomForestClassifier(10, random_state=0)).fit(flowers, names),
            flowers,
        ),
        (make_pipeline(KNeighborsClassifier(3)).fit(jittered, kinds), flowers),
        (make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, [0, 1, 0, 1]), texts),
    ]
    for (pipeline, rows), theirs, ours in zip(
        pipelines, *clients.on_both("skl2onnx", pipelines), strict=True
    ):
        assert ours[0].dtype == theirs[0].dtype
        assert ours[0].tolist() == theirs[0].tolist() == pipeline.predict(rows).tolist()
        assert ours[1] == [pytest.approx(chances, abs=1e-5) for chances in theirs[1]]


def write_for_sherpa(voice, folder):
    """sherpa-onnx wants a voice's configuration in the model's metadata, and its phonemes in text files."""
    config = json.loads(Path(f"{voice}.json").read_text())
    proto = onnx.load(voice)
    about = {
        "model_type": "vits",
        "comment": "piper",
        "language": "English",
        "voice": config["espeak"]["voice"],
    }
    onnx.helper.set_model_props(
        proto, about | {"has_espeak": "1", "n_speakers": "1", "sample_rate": str(VOICE_RATE)}
    )
    onnx.save(proto, folder / "voice.onnx")
    (folder / "tokens.txt").write_text(
        "".join(f"{name} {ids[0]}\n" for name, ids in config["phoneme_id_map"].items())
    )
    words = zip(SENTENCE.lower().rstrip(".").split(), PHONEMES.split(), strict=True)
    (folder / "lexicon.txt").write_text(
        "".join(f"{word} {' '.join(sounds)}\n" for word, sounds in dict(words).items())
    )


def test_sherpa_onnx_speaks_through_the_c_api(voice, tmp_path):
    write_for_sherpa(voice, tmp_path)
    sherpa = clients.installed(clients.SHERPA)
    command = [
        sherpa / "bin/sherpa-onnx-offline-tts",
        "--vits-model=voice.onnx",
        "--vits-tokens=tokens.txt",
        "--vits-lexicon=lexicon.txt",
        "--vits-noise-scale=0",
        "--vits-noise-scale-w=0",
        "--output-filename=out.wav",
        SENTENCE,
    ]
    samples = []
    # Its own search path would come before LD_LIBRARY_PATH.
    for preload in ("", ort.library_folder() / "libonnxruntime.so"):
        variables = {
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {preload}",
            "LD_LIBRARY_PATH": str(sherpa / "sherpa_onnx/lib"),
            "LD_DEBUG": "files",
        }
        log = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True, check=False
        )
        assert log.returncode == 0, log.stderr
        assert (f"calling init: {sherpa}/sherpa_onnx/lib/libonnxruntime.so" in log.stderr) == (not preload)
        with wave.open(str(tmp_path / "out.wav")) as file:
            samples.append(np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768)
    assert len(samples[1]) > VOICE_RATE
    assert_same(samples[1], samples[0], 1e-3)


@pytest.mark.heavy
def test_sileros_package_finds_speech(recording):
    audio, spans = recording
    assert_finds_speech(*clients.on_both("silero_package", audio, python=clients.python_with_torch()), spans)


@pytest.mark.heavy
def test_optimum_embeds():
    sentences = ["The cat is asleep on the sofa.", "My train was late again.", "A kitten naps on the couch."]
    theirs, ours = clients.on_both(
        "optimum", "Xenova/all-MiniLM-L6-v2", sentences, python=clients.python_with_torch()
    )
    for vectors, expected in zip(ours, theirs, strict=True):
        assert_same(vectors, expected, 1e-4)
        assert vectors[0] @ vectors[2] > 2 * vectors[0] @ vectors[1]
