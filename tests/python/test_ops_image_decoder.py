"""ImageDecoder and its module of codecs. These fail without the module: run `make image-codecs`."""

import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from graphs import model
from one_node import check_refused
from typed_arrays import apply, assert_equal, sample

DECODER = "g (uint8[n] x) => (y) { y = ImageDecoder(x) }"
PIXELS = sample(np.uint8, 21, 34, 3)


def encode(file_format, mode="RGB", **options):
    stream = io.BytesIO()
    Image.fromarray(PIXELS).convert(mode).save(stream, file_format, **options)
    return stream.getvalue()


def decode(stream, **attributes):
    return apply("ImageDecoder", np.frombuffer(stream, np.uint8), **attributes)


@pytest.mark.parametrize(
    ("file_format", "mode"),
    [
        *(
            (name, mode)
            for name in ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
            for mode in ("RGB", "L")
        ),
        ("PNG", "RGBA"),
        ("PNG", "P"),
        ("PPM", "1"),
    ],
)
def test_formats(file_format, mode):
    stream = encode(file_format, mode)
    expected = Image.open(io.BytesIO(stream)).convert("RGB")
    assert_equal(decode(stream), expected)
    assert_equal(decode(stream, pixel_format="BGR"), np.asarray(expected)[..., ::-1])
    assert_equal(decode(stream, pixel_format="Grayscale"), np.asarray(expected.convert("L"))[..., None])


def test_ignores_orientation():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert decode(encode("JPEG", exif=exif)).shape == PIXELS.shape


@pytest.mark.parametrize(
    "stream",
    [
        pytest.param(b"", id="empty"),
        pytest.param(b"RIFF", id="short"),
        pytest.param(encode("GIF"), id="gif"),
        pytest.param(encode("PPM", "F"), id="pfm"),
        pytest.param(b"P6 999999 999999 255 ", id="vast"),
        *(
            pytest.param(encode(name)[:-200], id=f"cut-{name}")
            for name in ("BMP", "JPEG", "JPEG2000", "TIFF", "PNG", "WEBP", "PPM")
        ),
    ],
)
def test_what_cannot_be_decoded_is_empty(stream):
    assert decode(stream).shape == (0, 0, 3)
    assert decode(stream, pixel_format="Grayscale").shape == (0, 0, 1)


def test_refusals():
    check_refused('ImageDecoder<pixel_format="CMYK">(a)', [PIXELS.ravel()], "one of: RGB, BGR, Grayscale")
    check_refused("ImageDecoder(a)", [PIXELS], "must be a list of bytes")
    check_refused("ImageDecoder(a)", [[1, 2]], "must be uint8")


def load_in_new_process(graph, then="", **environment):
    script = f"import ferrule; ferrule.Session({model(graph, opset=20)!r}); {then}"
    return subprocess.run(
        [sys.executable, "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(("graph", "loads"), [(DECODER, True), ("g (float x) => (y) { y = Relu(x) }", False)])
def test_loads_codecs_only_on_demand(graph, loads):
    maps = load_in_new_process(graph, "print(open('/proc/self/maps').read())").stdout
    assert "libferrule.so" in maps
    assert ("libopencv" in maps) == loads


def test_says_what_to_install(tmp_path):
    mapped = Path("/proc/self/maps").read_text().splitlines()
    shutil.copy(next(line[line.index("/") :] for line in mapped if line.endswith("/libferrule.so")), tmp_path)
    assert "libopencv-imgcodecs-dev" in load_in_new_process(DECODER, LD_LIBRARY_PATH=str(tmp_path)).stderr
