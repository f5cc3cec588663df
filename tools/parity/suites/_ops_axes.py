"""Calls of statistics.hpp, softmax.hpp, rearrange.hpp and indexing.hpp."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from suites._ops_draw import Call, Draw, Maker

PAD_MODES = ["constant", "reflect", "replicate", "circular"]


def over_axes(op: str, draw: Draw) -> Call:
    shape = draw.shape(least=2)
    axes, keep = draw.axes(shape), draw.chance()
    if op in ("var", "std"):

        def spread(x: torch.Tensor, axes: list[int], correction: int, keep: bool) -> torch.Tensor:
            return getattr(torch, op)(x, axes, correction=correction, keepdim=keep)

        return Call(op, spread, draw.normal(shape), axes, draw.integer(0, 1), keep)
    if op == "norm":
        return Call(op, torch.linalg.vector_norm, draw.normal(shape), draw.pick([1, 2, 3, 1.5]), axes, keep)
    if op == "prod":
        x = draw.between(0.5, 1.5, shape) * (draw.rng.random(shape) < 0.9)
        return Call(op, lambda x, axes, keep: x.prod(axes[0], keep), x, axes[:1], keep)
    return Call(
        op, getattr(torch, op), draw.normal(shape, 3) if op == "logsumexp" else draw.coarse(shape), axes, keep
    )


def along_axis(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    axis, x = draw.axis(shape), draw.coarse(shape)
    if op in ("softmax", "log_softmax"):
        return Call(op, getattr(torch, op), draw.normal(shape, 3), axis)
    if op in ("argmax", "argmin"):
        return Call(op, getattr(torch, op), x)
    if op in ("max", "min"):
        return Call(op, getattr(torch, op), x, axis, draw.chance())
    if op == "sort":
        return Call(
            op, lambda x, axis, down: x.sort(dim=axis, descending=down, stable=True), x, axis, draw.chance()
        )
    if op == "topk":  # PyTorch does not say which of a tie comes first.
        return Call(op, torch.topk, draw.normal(shape), draw.integer(0, shape[axis]), axis, draw.chance())
    if op in ("split", "chunk", "repeat_interleave"):
        return Call(op, getattr(torch, op), x, draw.integer(1, 4), axis)
    if op == "stack":
        return Call(op, lambda a, b, axis: torch.stack([a, b, a], axis), x, -x, draw.axis([*shape, 1]))
    return Call(op, getattr(torch, op), x, axis)


def moved(op: str, draw: Draw) -> Call:
    shape = draw.shape(2)
    axes, x = draw.axes(shape), draw.coarse(shape)
    if op == "flip":
        return Call(op, torch.flip, x, axes)
    if op == "roll":
        return Call(op, torch.roll, x, [draw.integer(-9, 9) for _ in axes], axes)
    if op == "tile":
        return Call(op, torch.tile, x, [draw.integer(1, 2) for _ in range(draw.integer(1, 5))])
    return Call(op, getattr(torch, op), x, draw.integer(-3, 3))


def padded(draw: Draw) -> Call:
    shape, mode = draw.shape(3, 5, least=2), draw.integer(0, 3)
    padding = []
    for length in reversed(shape[2:]):
        most = length - 1 if PAD_MODES[mode] == "reflect" else length
        crops = length > 3 and PAD_MODES[mode] != "circular"
        padding += [draw.integer(-1 if crops else 0, min(most, 4)) for _ in range(2)]

    def pad(x: torch.Tensor, padding: list[int], mode: int, value: float) -> torch.Tensor:
        return functional.pad(x, padding, PAD_MODES[mode], value or None)

    return Call("pad", pad, draw.normal(shape), padding, mode, 1.5 if mode == 0 else 0)


def indexed(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    axis, x = draw.axis(shape), draw.coarse(shape)
    picked = [draw.integer(1, length) if draw.chance(0.2) else length for length in shape]
    picked[axis] = draw.integer(1, 6)
    index = draw.indices(shape[axis], picked)
    if op == "gather":
        return Call(op, torch.gather, x, axis, index)
    if op == "index_select":
        return Call(op, torch.index_select, x, axis, draw.indices(shape[axis], [picked[axis]]))
    if op == "scatter":  # PyTorch's gradient is wrong where an index repeats.
        picked[axis] = shape[axis]
        index = np.take(draw.rng.random(picked).argsort(axis), range(draw.integer(1, shape[axis])), axis)
    return Call(op, getattr(torch, op), x, axis, index, draw.coarse(index.shape).astype(x.dtype))


def looked_up(op: str, draw: Draw) -> Call:
    rows = draw.integer(1, 9)
    index = draw.indices(rows, draw.shape(0, 2))
    if op == "one_hot":
        return Call(op, functional.one_hot, index, rows)
    weight = draw.normal([rows, draw.integer(1, 20)])
    return Call(op, functional.embedding, index, weight, draw.maybe(draw.integer(-rows, rows - 1)))


ALONG_AXIS = "softmax log_softmax argmax argmin max min sort topk split chunk repeat_interleave stack cumsum unbind"
MAKERS: list[Maker] = [
    *(partial(over_axes, op) for op in ("amax", "amin", "any", "all", "var", "std", "norm", "prod", "logsumexp")),
    *(partial(along_axis, op) for op in ALONG_AXIS.split()),
    *(partial(moved, op) for op in ("flip", "roll", "tile", "tril", "triu")),
    *(partial(indexed, op) for op in ("gather", "index_select", "scatter", "scatter_add")),
    *(partial(looked_up, op) for op in ("one_hot", "embedding")),
    *[padded] * 3,
]
