"""What the resize suites share: random inputs and lengths, and the means to judge a difference."""

import math
from collections.abc import Sequence

import numpy as np
from harness import Answer, Array, Case

ROUND_SCALES = [0.25, 0.3, 0.5, 0.6, 0.7, 0.75, 1.0, 1.05, 1.2, 1.5, 2.0, 2.2, 2.5, 3.0]
LONGEST_BY_AXES = {1: 70, 2: 24, 3: 8, 4: 5, 5: 4}


def chance(rng: np.random.Generator, probability: float) -> bool:
    return bool(rng.random() < probability)


def random_lengths(rng: np.random.Generator, count: int) -> list[int]:
    """Half of the time short ones, which meet the edges and fit the committed sample."""
    longest = LONGEST_BY_AXES[count]
    return rng.integers(1, (longest if chance(rng, 0.5) else min(longest, 6)) + 1, count).tolist()


def random_scales(rng: np.random.Generator, lengths: Sequence[int]) -> list[float]:
    """Scales that leave something of each length."""
    scales = []
    for length in lengths:
        scale = 0.0
        while math.floor(length * scale * (1 - 1e-6)) < 1 and scale != 1:
            scale = float(rng.choice(ROUND_SCALES) if chance(rng, 0.6) else rng.uniform(0.1, 3))
        scales.append(scale)
    return scales


def random_input(rng: np.random.Generator, shape: Sequence[int], dtype: str) -> Array:
    if dtype == "uint8":
        return rng.integers(0, 256, shape, np.uint8)
    return rng.uniform(-1, 1, shape).astype(dtype)


def agree(case: Case, ours: Array | None, theirs: Array | None) -> bool:
    """Whether two results are equal at the case's tolerance."""
    if ours is None or theirs is None or ours.shape != theirs.shape:
        return False
    return bool(np.allclose(ours.astype(np.float64), theirs.astype(np.float64), case.rtol, case.atol))


def along(x: Array, axis: int, matrix: Array) -> Array:
    """`matrix`, by output and then by input, applied along an axis."""
    return np.moveaxis(np.tensordot(matrix, x.astype(np.float64), (1, axis)), 0, axis)


def follows_matrices(case: Case, answer: Answer, matrices: dict[int, Array]) -> bool:
    """Whether our output, and our gradient if there is one, are those of one matrix per axis."""
    y, dx = case.inputs[0], case.dy
    for axis, matrix in matrices.items():
        y = along(y, axis, matrix)
        dx = None if dx is None else along(dx, axis, matrix.T)
    if not answer.outputs or not agree(case, answer.outputs[0], y):
        return False
    return dx is None or agree(case, answer.grads[0], dx)
