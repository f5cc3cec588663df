"""Calls of einsum, cdist, grids.hpp and unfold.hpp."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from suites._ops_draw import Call, Draw, Maker


def einsum(draw: Draw) -> Call:
    lengths = {letter: draw.integer(1, 4) for letter in "ijkAb"}
    batch = draw.shape(0, 2) if draw.chance(0.4) else None
    terms, operands = [], []
    for _ in range(draw.integer(1, 3)):
        letters = [draw.pick(list(lengths)) for _ in range(draw.integer(0, 3))]
        shape = [1 if letters.count(letter) == 1 and draw.chance(0.1) else lengths[letter] for letter in letters]
        if batch is not None and draw.chance(0.7):
            at = draw.integer(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = draw.broadcastable(batch)
        terms.append("".join(letters))
        operands.append(draw.normal(shape))
    equation = draw.pick([",", ", "]).join(terms)
    if draw.chance(0.7):
        kept = [label for label in [*lengths, "..."] if label in equation and draw.chance(0.6)]
        equation += "->" + "".join(draw.rng.permutation(kept))

    def contract(equation: str, *tensors: torch.Tensor | None) -> torch.Tensor:
        return torch.einsum(equation, *(x for x in tensors if x is not None))

    return Call("einsum", contract, equation, *operands, *[None] * (3 - len(operands)))


def cdist(draw: Draw) -> Call:
    batch, width = [draw.integer(1, 2) for _ in range(draw.integer(0, 2))], draw.pick([1, 3, 40])
    a, b = (draw.normal([*draw.broadcastable(batch), draw.pick([1, 4, 50]), width]) for _ in range(2))

    def distances(a: torch.Tensor, b: torch.Tensor, p: float) -> torch.Tensor:
        return torch.cdist(a, b, p, compute_mode="donot_use_mm_for_euclid_dist")

    return Call("cdist", distances, a, b, draw.pick([1, 2, 2, 3]), twice=False)


def diagonal(op: str, draw: Draw) -> Call:
    offset = draw.integer(-3, 3)
    if op != "diagonal":
        return Call(op, getattr(torch, op), draw.coarse(draw.shape(1, 2)), offset)
    shape = draw.shape(2)
    return Call(op, torch.diagonal, draw.coarse(shape), offset, *draw.rng.permutation(len(shape))[:2].tolist())


def of_vectors(op: str, draw: Draw) -> Call:
    if op == "outer":
        return Call(op, torch.outer, draw.coarse(draw.shape(1, 1)), draw.coarse(draw.shape(1, 1)))

    def grids(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, order: int) -> torch.Tensor:
        return torch.stack(torch.meshgrid(a, b, c, indexing=["ij", "xy"][order]))

    return Call(op, grids, *(draw.normal([draw.integer(1, 4)]) for _ in range(3)), draw.integer(0, 1))


def along_axis(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    x, axis = draw.coarse(shape), draw.axis(shape)
    if op == "movedim":
        return Call(op, torch.movedim, x, axis, draw.axis(shape))
    return Call(op, torch.Tensor.unfold, x, axis, draw.integer(1, shape[axis]), draw.integer(1, 3))


def patches(op: str, draw: Draw) -> Call:
    window: list[Any] = [
        [draw.integer(low, high) for _ in range(2)] for low, high in [(1, 3), (1, 2), (0, 2), (1, 3)]
    ]
    size = [draw.integer(5, 8) for _ in range(2)]
    x = draw.normal([draw.integer(1, 2), draw.integer(1, 3), *size])
    if op == "unfold":
        return Call(op, functional.unfold, x, *window)
    columns = functional.unfold(torch.tensor(np.asarray(x)), *window)
    return Call(op, functional.fold, draw.normal(columns.shape), size, *window)


MAKERS: list[Maker] = [
    *[einsum] * 4,
    cdist,
    *(partial(diagonal, op) for op in ("diag", "diag_embed", "diagonal")),
    *(partial(of_vectors, op) for op in ("outer", "meshgrid")),
    *(partial(along_axis, op) for op in ("movedim", "windows")),
    *(partial(patches, op) for op in ("unfold", "fold")),
]
