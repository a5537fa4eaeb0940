"""The examples as a user runs them, and a real model from the Hugging Face Hub against ONNX Runtime."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw
from tokenizers import Padding, Tokenizer

import decoders
import ferrule
from bench.accuracy import relative_error
from bench.runtimes import Ort

EXAMPLES = Path(__file__).parents[2] / "examples"
MINILM = "Xenova/all-MiniLM-L6-v2"


def run_example(script: str, *arguments: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        [sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True, check=False
    )
    assert done.returncode == status, done.stderr
    return done


def test_shapes_names_the_sample() -> None:
    confidence, label = run_example("shapes/classify.py").stdout.splitlines()[0].split()
    assert label == "star"
    assert float(confidence.rstrip("%")) > 90


@pytest.mark.parametrize(("sides", "label"), [(3, "triangle"), (4, "square"), (60, "circle")])
def test_shapes_names_a_users_picture(tmp_path: Path, sides: int, label: str) -> None:
    picture = Image.new("L", (200, 200), "white")
    ImageDraw.Draw(picture).regular_polygon((95, 105, 80), sides, fill="black")
    picture.save(tmp_path / "picture.png")
    assert run_example("shapes/classify.py", tmp_path / "picture.png").stdout.split()[1] == label


def test_shapes_explains_a_missing_picture(tmp_path: Path) -> None:
    done = run_example("shapes/classify.py", tmp_path / "absent.png", status=1)
    assert done.stderr.startswith("error: cannot read a picture")


def test_onnx_backend_runs_a_model_and_a_node() -> None:
    lines = run_example("onnx_backend.py").stdout.splitlines()
    assert lines == ["lengths: [ 5. 13.]", "transposed: [[3.0, 5.0], [4.0, 12.0]]"]


def test_custom_operator_computes_medians() -> None:
    assert run_example("custom_operator.py").stdout == "medians: [3. 4.]\n"


def test_classify_photo_says_how_to_get_its_model(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    done = run_example("classify_photo.py", EXAMPLES / "shapes" / "sample.png", status=1)
    assert "python -m bench.models resnet50_real" in done.stderr


def test_chat_says_how_to_get_its_model(tmp_path: Path) -> None:
    done = run_example("chat.py", "--model", tmp_path / "absent.onnx", status=1)
    assert "python -m bench.models smollm2_q4" in done.stderr


def test_chat_answers_each_message(tmp_path: Path) -> None:
    repository = "distilbert/distilgpt2"
    file = hf_hub_download(repository, "tokenizer.json")
    (token,) = Tokenizer.from_file(file).compile().encode(" yes").ids
    (tmp_path / "model.onnx").write_bytes(decoders.constant([0] * token + [100]))
    flags = ["--model", tmp_path / "model.onnx", "--tokenizer", repository, "--max-new-tokens=2"]
    done = run_example("chat.py", *flags, "Hi", "Sure?")
    assert done.stdout == " yes yes\n yes yes\n"


@pytest.mark.parametrize("threads", [1, 2])
def test_minilm_matches_ort_as_batch_and_length_change(threads: int) -> None:
    story = (
        "The ferry left the harbour an hour before dawn, carrying forty passengers, two tractors and the "
        "week's post for the islands, and by noon the fog was so thick that the captain dropped anchor. "
    )
    batches = [
        ["A ferrule is the metal band that holds the bristles of a brush."],
        [story * 3, "Nobody was hurt.", story],
        ["Yes"],
        [f"Platform {number} is closed{' again' * number}." for number in range(9)],
        [story * 3, story * 2, "When does the next boat leave?"],
        ["", "Café, naïve and 東京 are all in the vocabulary in some form."],
        ["A ferrule is the metal band that holds the bristles of a brush."],
    ]
    model = Path(hf_hub_download(MINILM, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json")).compile()
    session = ferrule.Session(model, intra_threads=threads)
    reference = Ort(model, threads=1)
    for sentences in batches:
        encodings = tokenizer.encode_batch(sentences, padding=Padding())
        inputs = {
            "input_ids": np.array([encoding.ids for encoding in encodings], np.int64),
            "attention_mask": np.array([encoding.attention_mask for encoding in encodings], np.int64),
            "token_type_ids": np.array([encoding.type_ids for encoding in encodings], np.int64),
        }
        assert relative_error(session.run(inputs), reference.run(inputs)) < 1e-4, inputs["input_ids"].shape


def test_embed_sentences_pairs_sentences_by_meaning() -> None:
    pairs, comparison = run_example("embed_sentences.py", "--compare").stdout.split("\n\n")
    lines = pairs.splitlines()
    nearest = dict(zip(lines[::2], lines[1::2], strict=True))
    assert "kitten" in nearest["The cat is asleep on the sofa."]
    assert "dough" in nearest["How do I bake bread?"]
    assert "Rail passengers" in nearest["My train was late again."]
    errors = [float(line.split()[-1]) for line in comparison.splitlines()[1:]]
    assert len(errors) == 4
    assert max(errors) < 1e-4
