"""The check of a random graph that is split between a GPU provider and the CPU."""

import numpy as np


def assert_split_matches(session, reference, feeds, seed):
    """Runs the first shapes again after the second, and allows no fallback."""
    for feed in (feeds[0], feeds[1], feeds[0]):
        for actual, wanted in zip(session.run(feed).values(), reference.run(feed).values(), strict=True):
            limit = 1e-4 * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(actual, wanted, rtol=0, atol=limit, strict=True, err_msg=f"{seed=}")
    assert session.fallback_events == []
