"""Calls of the special functions, of those of several operands, and of the bitwise operators."""

from functools import partial

import numpy as np
import torch

from suites._ops_draw import Call, Draw, Maker

DOMAINS = {
    "sinh": (-4.0, 4.0),
    "cosh": (-4.0, 4.0),
    "asinh": (-40.0, 40.0),
    "acosh": (1.05, 40.0),
    "atanh": (-0.95, 0.95),
}


def hyperbolic(op: str, draw: Draw) -> Call:
    return Call(op, getattr(torch, op), draw.between(*DOMAINS[op], draw.shape(0)))


def gamma(op: str, draw: Draw) -> Call:
    shape = draw.shape(0)
    x = np.asarray(draw.rng.integers(-12, 30, shape) + draw.between(0.2, 0.8, shape), draw.dtype)

    def from_above(x: torch.Tensor) -> torch.Tensor:
        """Near 0, PyTorch's derivative of digamma has only nine digits. So it is asked 60 further up."""
        steps = x.double()[..., None] + torch.arange(60)
        between = steps.abs().log() if op == "lgamma" else 1 / steps
        return torch.sub(getattr(torch, op)(x.double() + 60), between.sum(-1)).to(x.dtype)

    return Call(op, from_above, x)


def of_two(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    if op in ("minimum", "maximum"):
        return Call(
            f"{op}_number",
            lambda x, number: getattr(torch, op)(x, torch.tensor(number)),
            draw.coarse(shape),
            draw.pick([0, 2, -1.5]),
        )
    return Call(op, getattr(torch, op), draw.normal(shape, 4), draw.normal(draw.broadcastable(shape), 4))


def on_axes(draw: Draw) -> Call:
    """Zeros of both signs and infinities, where only the values are defined."""
    y, x = draw.rng.choice([0, -0.0, 2, -2, np.inf, -np.inf, np.nan], [2, *draw.shape()]).astype(draw.dtype)
    op = draw.pick(["atan2", "logaddexp"])
    return Call(op, lambda y, x: getattr(torch, op)(y, x).detach(), y, x)


def bitwise(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    a, b = (draw.rng.integers(-(2**62), 2**62, draw.broadcastable(shape)) for _ in range(2))
    a, b = (
        np.asarray(x > 0 if draw.chance(0.3) else x).astype(
            draw.pick([bool, np.uint8, np.int8, np.int32, np.int64])
        )
        for x in (a, b)
    )
    if op == "bitwise_not":
        return Call(op, torch.bitwise_not, a)
    if draw.chance(0.3):
        return Call(f"{op}_number", getattr(torch, op), a, draw.integer(0, 127))
    return Call(op, getattr(torch, op), a, b)


def lerp(draw: Draw) -> Call:
    shape = draw.shape()
    start, end, weight = (draw.normal(draw.broadcastable(shape)) for _ in range(3))
    if draw.chance():
        return Call("lerp_number", torch.lerp, start, end, draw.pick([0.0, 0.3, 0.5, 1.0, 1.7]))
    return Call("lerp", torch.lerp, start, end, weight)


def clamp(draw: Draw) -> Call:
    shape = draw.shape()
    low, high = (draw.normal(draw.broadcastable(shape)) for _ in range(2))
    return Call(
        "clamp_tensors", torch.clamp, draw.normal(shape), *draw.pick([(low, high), (low, None), (None, high)])
    )


def nan_to_num(draw: Draw) -> Call:
    x: np.ndarray = draw.rng.choice([0, 1.5, np.inf, -np.inf, np.nan], draw.shape()).astype(draw.dtype)
    return Call(
        "nan_to_num", torch.nan_to_num, x, draw.pick([0.0, 2.5]), draw.maybe(7.0), draw.maybe(-3.0), twice=False
    )


def arange(draw: Draw) -> Call:
    draw.dtype = np.float32
    begin, step = draw.pick([0, 2, -7, 0.5, 2**60]), draw.pick([1, 3, -2, 0.1, -0.25])
    if begin == 2**60:
        step = draw.pick([1, -3])
    return Call("arange", torch.arange, begin, begin + draw.integer(0, 20) * (1 if step > 0 else -1), step)


MAKERS: list[Maker] = [
    *(partial(hyperbolic, op) for op in DOMAINS),
    *(partial(gamma, op) for op in ("lgamma", "digamma")),
    *(partial(of_two, op) for op in ("atan2", "logaddexp", "minimum", "maximum")),
    *(partial(bitwise, f"bitwise_{op}") for op in ("and", "or", "xor", "not")),
    *[on_axes, lerp, clamp, nan_to_num, arange],
]
