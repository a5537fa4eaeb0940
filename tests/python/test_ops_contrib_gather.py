"""GatherBlockQuantized, against ONNX Runtime."""

import ml_dtypes
import numpy as np
import pytest

import ferrule
from contrib_nodes import agree_at_any_rank, node_model, refused
from graphs import assert_same, op_types, random, run_ort
from typed_arrays import sample

OP = "GatherBlockQuantized"


def check_gather(arrays, attributes):
    # ONNX Runtime's Python package takes no 4-bit arrays, so only the indices are fed to it.
    agree_at_any_rank(OP, arrays, tolerance=0, fed=[1], **attributes)


def nibbles(dtype, *shape):
    return (sample(np.int8 if dtype is ml_dtypes.int4 else np.uint8, *shape) >> 4).astype(dtype)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("shape", "blocks", "indices", "attributes"),
    [
        ((9, 300), (9, 3), np.int64([[8, 0, -2], [3, 3, 1]]), {}),
        ((5, 37), (5, 3), np.int32([1, 4, -5]), {"block_size": 16}),
        ((5, 37), (5, 3), np.int64(3), {"block_size": 16, "bits": 4}),
        ((5, 37), (5, 3), np.int64([]), {"block_size": 16}),
        ((5, 37), (5, 3), np.int64([36, 0, 17]), {"block_size": 16, "gather_axis": -1}),
        ((37, 5), (3, 5), np.int64([36, 0, 17]), {"block_size": 16, "quantize_axis": 0}),
        ((3, 35, 5), (3, 2, 5), np.int64([2, 1]), {"block_size": 32}),
        (
            (3, 5, 35),
            (3, 5, 2),
            np.int64([[4], [1]]),
            {"block_size": 32, "gather_axis": 1, "quantize_axis": -1},
        ),
    ],
)
def test_tables_of_4_bit_types(dtype, has_zeros, shape, blocks, indices, attributes):
    zeros = nibbles(dtype, *blocks) if has_zeros else None
    check_gather([nibbles(dtype, *shape), indices, random(*blocks), zeros], attributes)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("scale_type", [np.float32, np.float16])
@pytest.mark.parametrize(("rows", "codes"), [((7,), 64), ((7, 3), 72)])
def test_tables_packed_into_bytes(bits, has_zeros, scale_type, rows, codes):
    blocks = -(-codes // 16)
    table, scales = sample(np.uint8, *rows, codes * bits // 8), random(*rows, blocks).astype(scale_type)
    zeros = sample(np.uint8, *rows, -(-blocks * bits // 8)) if has_zeros else None
    check_gather(
        [table, np.int64([[6, 0], [-3, 1]]), scales, zeros],
        {"bits": bits, "block_size": 16, "quantize_axis": -1},
    )


def test_a_table_stays_packed_and_threads_share_its_rows():
    arrays = [sample(np.uint8, 50, 100), np.arange(3000) * 7 % 50, random(50, 2)]
    data, inputs = node_model(OP, arrays, known="values", fed=[1])
    session = ferrule.Session(data, intra_threads=3)
    assert op_types(session) == [OP]
    assert_same(session.run(inputs)["y"], run_ort(data, inputs)[0], tolerance=0)


TABLE, ROW, SCALES = sample(np.uint8, 3, 16), np.int64([1]), random(3, 1)


@pytest.mark.parametrize(
    ("arrays", "attributes", "message"),
    [
        ([TABLE, np.int64([3]), SCALES], {}, "out of range"),
        ([TABLE, np.int32([-4]), SCALES], {}, "out of range"),
        ([TABLE, ROW, SCALES], {"block_size": 16}, "'scales' must have the shape [3,2], not [3,1]"),
        (
            [TABLE, ROW, random(3, 2), TABLE[:, :2]],
            {"block_size": 16},
            "'zero_points' must have the shape [3,1]",
        ),
        ([TABLE, ROW, SCALES, nibbles(ml_dtypes.uint4, 3, 1)], {}, "'zero_points'"),
        ([TABLE, ROW, SCALES], {"block_size": 0}, "'block_size' must be positive"),
        ([TABLE, ROW, SCALES], {"bits": 3}, "'bits' is 3, but must be 2, 4 or 8"),
        ([nibbles(ml_dtypes.int4, 3, 16), ROW, SCALES], {"bits": 8}, "'bits' is 8, but must be 4"),
        ([TABLE, ROW, SCALES], {"gather_axis": 1}, "'gather_axis' another"),
        ([TABLE, ROW, SCALES], {"quantize_axis": 0}, "'quantize_axis' must be the last axis"),
        ([random(3, 16).astype(ml_dtypes.float8_e4m3fn), ROW, SCALES], {}, "not implemented for float8"),
    ],
)
def test_refusals(arrays, attributes, message):
    refused(message, OP, arrays, **attributes)
