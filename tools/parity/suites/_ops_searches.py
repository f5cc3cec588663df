"""Calls of searching.hpp, of the scatters that combine, and of scans and quantiles."""

from functools import partial
from typing import Any

import numpy as np
import torch

from suites._ops_draw import Call, Draw, Maker

REDUCTIONS = ["sum", "prod", "mean", "amax", "amin"]
INTERPOLATIONS = ["linear", "lower", "higher", "nearest", "midpoint"]


def nonzero(draw: Draw) -> Call:
    shape = draw.shape(0, least=0)
    return Call("nonzero", torch.nonzero, draw.mask(shape) if draw.chance() else draw.coarse(shape))


def masked_select(draw: Draw) -> Call:
    shape = draw.shape()
    x, mask = draw.coarse(draw.broadcastable(shape)), draw.mask(draw.broadcastable(shape))
    return Call("masked_select", torch.masked_select, x, mask)


def unique(draw: Draw) -> Call:
    shape = draw.shape(1, 3)

    def everything(x: torch.Tensor, axis: int | None) -> Any:
        return torch.unique(x.detach(), return_inverse=True, return_counts=True, dim=axis)

    x = draw.indices(2, shape).astype(draw.dtype) if draw.chance() else draw.coarse(shape)
    return Call("unique_all", everything, x, draw.maybe(draw.axis(shape)))


def bincount(draw: Draw) -> Call:
    shape = draw.shape(1, 1)

    def count(x: torch.Tensor, weights: torch.Tensor | None, least: int) -> torch.Tensor:
        return torch.bincount(x, None if weights is None else weights.detach(), least)

    return Call("bincount", count, draw.indices(9, shape), draw.maybe(draw.normal(shape)), draw.integer(0, 12))


def searchsorted(draw: Draw) -> Call:
    shape = draw.shape()
    ascending = np.sort(draw.coarse([*(shape[:-1] if draw.chance() else []), draw.integer(0, 40)]))
    return Call(
        "searchsorted",
        lambda x, y, right: torch.searchsorted(x, y, right=right),
        ascending,
        draw.coarse(shape),
        draw.chance(),
    )


def scatter_reduce(reduction: int, draw: Draw) -> Call:
    shape = draw.shape()
    axis, include_self = draw.axis(shape), draw.chance()
    picked = [draw.integer(1, length) if draw.chance(0.2) else length for length in shape]
    picked[axis] = draw.integer(1, 6)
    x = draw.coarse(shape)
    source = draw.coarse(picked).astype(x.dtype)
    if not include_self and x.dtype.kind == "f":
        x += 0.25  # PyTorch lets an element that is left out tie with the winner.
    is_product = REDUCTIONS[reduction] == "prod"
    if REDUCTIONS[reduction] == "mean" and x.dtype == np.int8:
        x, source = x.astype(np.int32), source.astype(np.int32)

    def scatter(x: torch.Tensor, axis: int, index: torch.Tensor, source: torch.Tensor, *_: Any) -> torch.Tensor:
        return x.scatter_reduce(axis, index, source, REDUCTIONS[reduction], include_self=include_self)

    index = draw.indices(shape[axis], picked)
    return Call("scatter_reduce", scatter, x, axis, index, source, reduction, include_self, twice=not is_product)


def whole_positions(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    axis, x = draw.axis(shape), draw.coarse(shape)
    index = draw.indices(shape[axis], [draw.integer(0, 6)])
    if op == "index_copy":  # PyTorch does not say which of a repeat stays.
        index = draw.rng.permutation(np.unique(index))
    shape[axis] = len(index)
    source = draw.coarse(shape).astype(x.dtype)
    if op == "index_copy":
        return Call(op, torch.index_copy, x, axis, index, source)
    return Call(
        op, lambda x, *rest: x.index_add(*rest[:3], alpha=rest[3]), x, axis, index, source, draw.pick([1, -2])
    )


def index_put(draw: Draw) -> Call:
    shape, adds = draw.shape(2), draw.chance()
    places = draw.indices(shape[0] * shape[1], [draw.integer(1, 6)])
    rows, columns = np.divmod(places if adds else np.unique(places), shape[1])
    values = draw.normal(draw.broadcastable([len(rows), *shape[2:]]))

    def put(x: torch.Tensor, i: torch.Tensor, j: torch.Tensor, values: torch.Tensor, adds: bool) -> torch.Tensor:
        return x.index_put((i, j), values, adds)

    return Call("index_put", put, draw.normal(shape), rows - shape[0], columns, values, adds)


def scan(op: str, draw: Draw) -> Call:
    shape = draw.shape()
    x = (
        draw.normal(shape, 3)
        if op == "logcumsumexp"
        else draw.between(0.5, 1.3, shape) * (draw.rng.random(shape) < 0.9)
    )
    if op == "cumprod" and draw.chance(0.2):
        x = draw.indices(3, shape) - 1
    return Call(op, getattr(torch, op), x, draw.axis(shape))


def median(draw: Draw) -> Call:
    shape = draw.shape()
    if draw.chance():
        return Call("median_of_all", torch.median, draw.coarse(shape))
    return Call("median", torch.median, draw.coarse(shape), draw.axis(shape), draw.chance())


def quantile(draw: Draw) -> Call:
    shape = draw.shape()
    q = draw.between(0, 1, draw.shape(0, 1)) if draw.chance() else draw.pick([0, 0.25, 0.5, 0.875, 1.0])

    def at_share(x: torch.Tensor, q: Any, axis: int | None, keep: bool, way: int) -> torch.Tensor:
        share = q.detach() if isinstance(q, torch.Tensor) else q
        return torch.quantile(x, share, axis, keep, interpolation=INTERPOLATIONS[way])

    op = "quantiles" if isinstance(q, np.ndarray) else "quantile"
    return Call(
        op, at_share, draw.normal(shape), q, draw.maybe(draw.axis(shape)), draw.chance(), draw.integer(0, 4)
    )


def repeat_each(draw: Draw) -> Call:
    shape = draw.shape()
    axis, x = draw.maybe(draw.axis(shape)), draw.coarse(shape)
    counts = draw.indices(4, [x.size if axis is None else shape[axis]])
    total = draw.maybe(int(counts.sum()))
    return Call("repeat_each", lambda x, n, axis, _: x.repeat_interleave(n, axis), x, counts, axis, total)


MAKERS: list[Maker] = [
    *[nonzero, masked_select, unique, bincount, searchsorted, index_put, median, quantile, repeat_each],
    *(partial(scatter_reduce, reduction) for reduction in range(len(REDUCTIONS))),
    *(partial(whole_positions, op) for op in ("index_add", "index_copy")),
    *(partial(scan, op) for op in ("cumprod", "logcumsumexp")),
]
