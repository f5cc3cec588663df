"""Calls of activation.hpp, math.hpp and compare.hpp."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from suites._ops_draw import Call, Draw, Maker

ANYWHERE = "selu tanh sigmoid log_sigmoid silu mish exp expm1 sin cos atan erf"
DOMAINS = dict.fromkeys(ANYWHERE.split(), (-6.0, 6.0))
DOMAINS |= dict.fromkeys(["sqrt", "rsqrt", "reciprocal", "log", "log1p", "log2", "log10"], (0.05, 30.0))
DOMAINS |= dict.fromkeys(["tan", "asin", "acos"], (-0.95, 0.95))
STAIRCASES = ["sign", "floor", "ceil", "round", "trunc"]
KINKED = [*STAIRCASES, "relu", "relu6", "abs", "square", "logical_not"]
COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
PAIRWISE = [*COMPARISONS, "minimum", "maximum", "logical_and", "logical_or", "logical_xor"]


def peer(op: str) -> Any:
    return functional.logsigmoid if op == "log_sigmoid" else getattr(torch, op, None) or getattr(functional, op)


def smooth(op: str, draw: Draw) -> Call:
    return Call(op, peer(op), draw.between(*DOMAINS[op], draw.shape(0)))


def kinked(op: str, draw: Draw) -> Call:
    # The gradient of a staircase depends on nothing, so a tape has nothing to differentiate.
    return Call(op, peer(op), draw.coarse(draw.shape(0)), twice=op not in STAIRCASES)


def pairwise(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    a, b = (draw.coarse(draw.broadcastable(shape)) for _ in range(2))
    if op in COMPARISONS and draw.chance():
        return Call(f"{op}_number", peer(op), a, draw.pick([0, 2, -1.5]))
    return Call(op, peer(op), a, b)


def special(op: str, draw: Draw) -> Call:
    return Call(op, peer(op), draw.rng.choice([0, 1, np.inf, -np.inf, np.nan], draw.shape()).astype(draw.dtype))


def division(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    a, b = draw.coarse(shape), draw.coarse(draw.broadcastable(shape))
    # PyTorch has no derivative for floor_divide.
    function = (lambda x, y: torch.floor_divide(x, y).detach()) if op == "floor_divide" else peer(op)
    if draw.chance():
        return Call(f"{op}_number", function, a, draw.pick([3, -2, 1.5]))
    return Call(op, function, a, np.where(b == 0, b.dtype.type(3), b))


def power(draw: Draw) -> Call:
    shape = draw.shape()
    if draw.chance(0.3):
        return Call("pow_number", torch.pow, draw.coarse(shape), draw.integer(0, 4), twice=False)
    if draw.chance():
        return Call("pow_number", torch.pow, draw.between(0.3, 3, shape), draw.pick([0.5, -0.5, -1, -2, 2.2]))
    return Call("pow", torch.pow, draw.between(0.5, 2, shape), draw.normal(draw.broadcastable(shape)))


def with_options(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    x = draw.coarse(shape, integers=False)
    if op in ("elu", "prelu") and draw.dtype == np.float64:
        x = draw.normal(shape)  # They have no second derivative at 0.
    if op in ("leaky_relu", "elu"):
        return Call(op, peer(op), x, draw.pick([0.01, 0.2, 1.5]))
    if op in ("hardsigmoid", "hardswish"):
        # PyTorch's float64 gradient of hardsigmoid has the 1/6 of float32.
        draw.dtype = np.float32
        return Call(op, peer(op), x.astype(np.float32))
    if op == "softplus":
        return Call(op, peer(op), draw.normal(shape, 3), draw.pick([1.0, 0.5, 3.0]), draw.pick([20.0, 2.0]))
    if op == "gelu":
        return Call(
            op, lambda x, kind: functional.gelu(x, approximate=["none", "tanh"][kind]), x, draw.integer(0, 1)
        )
    if op == "prelu":
        return Call(op, functional.prelu, x, draw.normal([shape[1] if len(shape) > 1 and draw.chance() else 1]))
    if op == "glu":
        axis = draw.axis(shape)
        shape[axis] *= 2
        return Call(op, peer(op), draw.normal(shape), axis)
    if op == "hardtanh":
        return Call(op, peer(op), x, -1.5, 2.0)
    return Call(op, torch.clamp, draw.coarse(shape), *draw.pick([(-1, 2), (None, 1.5), (0, None), (2, -1)]))


def choice(draw: Draw) -> Call:
    shape = draw.shape()
    mask = draw.mask(draw.broadcastable(shape))
    if draw.chance():
        return Call("masked_fill", torch.masked_fill, draw.coarse(shape), mask, draw.integer(-3, 3))
    return Call("where", torch.where, mask, *(draw.coarse(draw.broadcastable(shape)) for _ in range(2)))


WITH_OPTIONS = "leaky_relu elu hardsigmoid hardswish softplus gelu prelu glu hardtanh clamp"
MAKERS: list[Maker] = [
    *(partial(smooth, op) for op in DOMAINS),
    *(partial(kinked, op) for op in KINKED),
    *(partial(pairwise, op) for op in PAIRWISE),
    *(partial(special, op) for op in ("isnan", "isinf", "isfinite")),
    *(partial(division, op) for op in ("floor_divide", "remainder", "fmod")),
    *(partial(with_options, op) for op in WITH_OPTIONS.split()),
    *[power, choice] * 2,
]
