"""Convolutions and pools by their definitions, one tap at a time, in NumPy."""

import numpy as np


def call(operator, arguments, **attributes):
    """The text of a node, for `one_node`."""
    listed = ", ".join(f"{name}={value!r}" for name, value in attributes.items()).replace("'", '"')
    return f"{operator}{f'<{listed}>' if listed else ''}({arguments})"


def small_integers(*shape, dtype=np.float32):
    """Their sums of products are exact in every type, whatever the order."""
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def tap_slices(kernel, counts, strides=None, dilations=None):
    """For each tap, the part of a padded image that it meets in `counts` windows."""
    ones = [1] * len(kernel)
    for tap in np.ndindex(*kernel):
        axes = zip(tap, counts, strides or ones, dilations or ones, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, n, s, d in axes))


def windows(x, kernel, fill=0, strides=None, dilations=None, pads=None):
    """[N, C, taps, windows...]."""
    rank = len(kernel)
    pads = pads or [0] * 2 * rank
    x = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill)
    extents = (np.array(kernel) - 1) * (dilations or 1) + 1
    counts = (x.shape[2:] - extents) // (strides or 1) + 1
    return np.stack([x[part] for _, part in tap_slices(kernel, counts, strides, dilations)], 2)


def weighted(columns, w, b, group):
    """A convolution, from the `windows` of its input."""
    grouped = columns.astype("d").reshape(len(columns), group, w[0].size, np.prod(columns.shape[3:]))
    y = w.astype("d").reshape(group, len(w) // group, w[0].size) @ grouped + b.astype("d").reshape(
        group, -1, 1
    )
    return y.reshape(len(columns), len(w), *columns.shape[3:]).astype(w.dtype)


def conv(x, w, b, group=1, **window):
    return weighted(windows(x, w.shape[2:], **window), w, b, group)


def conv_transpose(x, w, b, group=1, strides=None, dilations=None, pads=None, output_padding=0):
    counts, kernel = x.shape[2:], w.shape[2:]
    pads = np.reshape(pads or [0] * 2 * len(kernel), (2, -1))
    sizes = (np.array(counts) - 1) * (strides or 1) + (np.array(kernel) - 1) * (dilations or 1) + 1
    y = np.zeros((len(x), group, w.shape[1], *(sizes + output_padding)))
    grouped = x.astype("d").reshape(len(x), group, len(w) // group, *counts)
    for tap, part in tap_slices(kernel, counts, strides, dilations):
        weights = w[(..., *tap)].astype("d").reshape(group, len(w) // group, w.shape[1])
        y[part] += np.einsum("ngc...,gcm->ngm...", grouped, weights)
    y = y[(..., *map(slice, pads[0], y.shape[3:] - pads[1]))]
    y = y.reshape(len(x), len(b), *y.shape[3:])
    return (y + b.astype("d").reshape(-1, *[1] * len(kernel))).astype(x.dtype)
