"""Broadcasting, sums and matrix products against PyTorch."""

import operator

import numpy as np
from harness import Array, Case, Context, torch_case

ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


def values(rng: np.random.Generator, shape: list[int]) -> Array:
    """Away from zero, so that quotients stay well conditioned."""
    return np.asarray(rng.uniform(0.5, 2, shape) * rng.choice([-1, 1], shape), np.float32)


def broadcastable(rng: np.random.Generator, shape: list[int]) -> list[int]:
    return [1 if rng.random() < 0.3 else length for length in shape[rng.integers(len(shape) + 1) :]]


def random_case(rng: np.random.Generator) -> Case:
    shape = rng.integers(1, 5, rng.integers(1, 5)).tolist()
    kind = rng.choice(["arithmetic", "reduce", "matmul"])
    fields = {"channels_last": rng.random() < 0.5, "atol": 1e-4}
    if kind == "arithmetic":
        symbol = str(rng.choice(list(ARITHMETIC)))
        inputs = [values(rng, broadcastable(rng, shape)) for _ in range(2)]
        return torch_case(rng, "basics.arithmetic", {"operator": symbol}, inputs, ARITHMETIC[symbol], **fields)
    if kind == "reduce":
        axes = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
        op, keep = str(rng.choice(["sum", "mean"])), rng.random() < 0.5
        options = {"axes": axes, "keep_axes": keep}
        reduce = operator.methodcaller(op, axes, keep)
        return torch_case(rng, f"basics.{op}", options, [values(rng, shape)], reduce, **fields)
    rows, inner, columns = rng.integers(1, 9, 3).tolist()
    inputs = [values(rng, broadcastable(rng, shape[:2]) + matrix) for matrix in ([rows, inner], [inner, columns])]
    return torch_case(rng, "basics.matmul", {}, inputs, operator.matmul, **fields)


def run(context: Context) -> None:
    context.compare("basics", (random_case(context.rng) for _ in range(context.count)), sample_bytes=40_000)
