"""Fourier transforms, windows and mel filters, against NumPy and ONNX Runtime."""

import numpy as np
import pytest

from graphs import assert_same, check, model, random
from one_node import check_refused, inferred
from typed_arrays import FLOATS, NUMBERS, apply, assert_equal, assert_rounds_to, onnx_type, sample


def joined(x):
    """Complex numbers from a last dimension of one or two parts."""
    x = x.astype(np.float64)
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def split(z):
    return np.stack([z.real, z.imag] if np.iscomplexobj(z) else [z], -1)


# The parts of the input, the attributes and NumPy's function.
TRANSFORMS = [
    (1, {}, np.fft.fft),
    (2, {}, np.fft.fft),
    (1, {"inverse": 1}, np.fft.ifft),
    (2, {"inverse": 1}, np.fft.ifft),
    (1, {"onesided": 1}, np.fft.rfft),
    (2, {"onesided": 1, "inverse": 1}, np.fft.irfft),
]


@pytest.mark.parametrize(("parts", "attributes", "function"), TRANSFORMS)
@pytest.mark.parametrize("length", [None, 1, 2, 3, 4, 7, 14, 30, 45, 64, 1009])
def test_dft_cuts_and_pads(parts, attributes, function, length):
    x = sample(np.float64, 2, 12, 3, parts)
    y = apply("DFT", x, length and np.int32(length), np.int64(-3), **attributes)
    assert_same(y, split(function(joined(x), length, axis=1)), 1e-13)


@pytest.mark.parametrize(("opset", "axis"), [(17, 1), (20, 2)])
@pytest.mark.parametrize("dtype", FLOATS)
def test_dft_default_axis(opset, axis, dtype):
    x = sample(dtype, 2, 6, 5, 2)
    assert_rounds_to(apply("DFT", x, opset=opset), split(np.fft.fft(joined(x), axis=axis)), dtype, scale=5)


def test_dft_of_a_long_prime_length_on_threads():
    x = sample(np.float64, 3, 30011, 1)
    y = apply("DFT", x, threads=3)
    assert_same(y, split(np.fft.fft(joined(x))), 1e-13)
    assert_equal(apply("DFT", x), y)


def test_dft_of_empty_tensors():
    assert_equal(apply("DFT", np.ones((2, 0, 1))), np.zeros((2, 0, 2)))
    assert_equal(apply("DFT", np.ones((0, 4, 1)), onesided=1), np.zeros((0, 3, 2)))
    assert_equal(apply("DFT", np.ones((2, 0, 1)), np.int64(3)), np.zeros((2, 3, 2)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("parts", "onesided"), [(1, 1), (1, 0), (2, 0)])
@pytest.mark.parametrize(
    ("step", "window", "length"),
    [(3, 16, None), (5, None, 7), (1, 10, 10), (2, None, None), (2**63 - 1, 8, None)],
)
def test_stft(dtype, parts, onesided, step, window, length):
    x = sample(dtype, 2, 41, parts)
    weights = sample(dtype, window) if window else None
    frames = np.lib.stride_tricks.sliding_window_view(joined(x), window or length or 41, axis=1)[:, ::step]
    expected = (np.fft.rfft if onesided else np.fft.fft)(frames * (weights if window else 1))
    y = apply("STFT", x, np.int64(step), weights, length and np.int64(length), onesided=onesided)
    assert_rounds_to(y, split(expected), dtype, scale=20)


def test_stft_takes_a_real_signal_without_its_last_dimension():
    weights = {"step": np.int64(160), "window": random(400)}
    data = model("g (float[b,n] x) => (y) { y = STFT(x, step, window) }", weights)
    for samples in (400, 4000):
        check(data, {"x": random(2, samples)}, tolerance=1e-4, intra_threads=2)


def test_sizes_are_known_at_load():
    assert inferred("float[b,400,1] x", "y = DFT<onesided=1>(x)") == "float32[b,201,2]"
    assert inferred("float[b,64,1] x", 'y = STFT(x, step, "", n)', step=8, n=16) == "float32[b,7,9,2]"


@pytest.mark.parametrize(
    ("op", "function"),
    [("HannWindow", np.hanning), ("HammingWindow", np.hamming), ("BlackmanWindow", np.blackman)],
)
@pytest.mark.parametrize("size", [0, 2, 9])
def test_windows(op, function, size):
    assert_rounds_to(apply(op, np.int32(size), opset=29), function(size + 1)[:size], np.float32)
    assert_rounds_to(apply(op, np.int64(size), opset=29, periodic=0), function(size), np.float32)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_window_types(dtype):
    y = apply("HammingWindow", np.int64(2), opset=29, alpha=4.0, beta=3.0, output_datatype=onnx_type(dtype))
    assert_equal(y, np.array([1, 7], dtype))


@pytest.mark.parametrize(("bands", "length", "lower", "upper"), [(40, 512, 20, 7600), (80, 400, 0, 8000)])
def test_mel_weight_matrix(bands, length, lower, upper):
    data = model(
        "g (float lower, float upper) => (y) { y = MelWeightMatrix(bands, length, rate, lower, upper) }",
        {"bands": bands, "length": length, "rate": 16000},
    )
    check(data, {"lower": np.array(lower, np.float32), "upper": np.array(upper, np.float32)})


def test_mel_bands_end_with_the_spectrum():
    y = apply("MelWeightMatrix", 2, 4, 8, np.float16(6000), np.float16(60000), output_datatype=11)
    assert_equal(y, np.zeros((3, 2)))


SIGNAL = random(1, 8, 1)


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("DFT(a)", [random(4)], "needs an axis of samples"),
        ("DFT(a)", [random(1, 4, 3)], "the last dimension must be 1"),
        ("DFT<onesided=1>(a)", [random(1, 4, 2)], "the input must be real"),
        ("DFT<onesided=1, inverse=1>(a)", [SIGNAL], "the input must be complex"),
        ("DFT<onesided=1>(a)", [random(1, 0, 1)], "an empty axis needs 'dft_length'"),
        ("DFT(a, b)", [SIGNAL, 0], "'dft_length' must be at least 1"),
        ("DFT(a, b)", [SIGNAL, 2**40], "and the limit is"),
        ("DFT(a, b, c)", [SIGNAL, 8, -1], "holds the real and imaginary parts"),
        ("DFT(a, b, c)", [SIGNAL, 8, [0, 1]], "'axis' must be one value"),
        ("STFT(a, b)", [SIGNAL, 0], "'frame_step' must be at least 1"),
        ("STFT(a, b, c)", [SIGNAL, 1, random(0)], "a frame cannot be empty"),
        ("STFT(a, b, c)", [SIGNAL, 1, random(20)], "longer than the signal"),
        ("STFT(a, b, c)", [SIGNAL, 1, np.ones(4)], "'window' must be float32"),
        ("STFT(a, b, c, d)", [SIGNAL, 1, random(4), 5], "but the window has 4"),
        ("HannWindow(a)", [-1], "'size' must be at least 0"),
        ("HannWindow<output_datatype=8>(a)", [4], "'output_datatype' is 8"),
        ("MelWeightMatrix(a, b, c, d, e)", [2, 8, 0, np.float32(0), np.float32(1)], "'sample_rate'"),
        ("MelWeightMatrix(a, b, c, d, e)", [2, 8, 8, np.float32(0), np.float32("nan")], "must be finite"),
    ],
)
def test_refusals(call, arguments, message):
    check_refused(call, arguments, message)
