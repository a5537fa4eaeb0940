"""Libraries that use ONNX Runtime, each at its own job. Nothing here knows of Ferrule.

As a script: client_jobs.py FOLDER JOB. The arguments and the result are pickles in the folder.
"""

import pickle
import sys
from pathlib import Path

import numpy as np


def magika(files):
    from magika import Magika

    results = map(Magika().identify_bytes, files)
    return [(str(result.output.label), result.score) for result in results]


def piper(voice, text):
    from piper import PiperVoice, SynthesisConfig

    loaded = PiperVoice.load(voice)
    steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    return [
        np.concatenate([chunk.audio_float_array for chunk in loaded.synthesize(text, config)])
        for config in (steady, None)
    ]


def faster_whisper(audio):
    from faster_whisper.vad import VadOptions, get_speech_timestamps

    return get_speech_timestamps(audio, VadOptions(min_silence_duration_ms=700, speech_pad_ms=30))


def silero_file(model, audio):
    """The package needs PyTorch, so this streams through its model as its own wrapper does."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    state, padded, chances = np.zeros((2, 1, 128), np.float32), np.pad(audio, (64, 0)), []
    for start in range(0, len(audio) - 511, 512):
        feed = {"input": padded[None, start : start + 576], "state": state, "sr": np.array(16000)}
        chance, state = session.run(None, feed)
        chances.append(chance.item())
    return np.array(chances)


def silero_package(audio):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    return get_speech_timestamps(
        torch.from_numpy(audio), load_silero_vad(onnx=True), min_silence_duration_ms=700
    )


def rapidocr(picture):
    from rapidocr_onnxruntime import RapidOCR

    return RapidOCR()(picture)[0]


def skl2onnx(pipelines):
    import onnxruntime
    from skl2onnx import to_onnx

    results = []
    for pipeline, rows in pipelines:
        # ONNX Runtime needs a locale that is installed.
        options = {id(pipeline[0]): {"locale": "C"}} if rows.dtype == object else None
        session = onnxruntime.InferenceSession(
            to_onnx(pipeline, rows[:1], options=options).SerializeToString()
        )
        results.append(session.run(None, {session.get_inputs()[0].name: rows}))
    return results


def optimum(repository, sentences):
    from optimum.onnxruntime import ORTModelForFeatureExtraction
    from transformers import AutoTokenizer

    tokens = AutoTokenizer.from_pretrained(repository)(sentences, padding=True, return_tensors="pt")
    results = []
    for use_io_binding in (False, True):
        model = ORTModelForFeatureExtraction.from_pretrained(
            repository, subfolder="onnx", file_name="model.onnx", use_io_binding=use_io_binding
        )
        states = model(**tokens).last_hidden_state
        results.append((states * tokens["attention_mask"][..., None]).sum(1).numpy())
    return results


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    result = globals()[sys.argv[2]](*pickle.loads((folder / "arguments").read_bytes()))
    (folder / "result").write_bytes(pickle.dumps((result, Path("/proc/self/maps").read_text())))
