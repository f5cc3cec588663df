"""Calls of grid_sample.hpp and boxes.hpp, of the losses of detection and speech, and of the rotary embedding."""

from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision
from harness import Array
from torch import Tensor
from torch.nn import functional

from suites._ops_draw import Call, Draw, Maker

MODES = {0: "nearest", 2: "bilinear", 3: "bicubic"}
PADDINGS = ["zeros", "border", "reflection"]
REDUCTIONS = ["none", "mean", "sum"]


def grid_sample(draw: Draw) -> Call:
    axes, batch = draw.pick([2, 2, 3]), draw.integer(1, 3)
    x = draw.normal([batch, draw.pick([1, 3, 8, 19]), *(draw.integer(1, 6) for _ in range(axes))])
    shape = [batch, *draw.shape(axes, axes), axes]
    # Multiples of an eighth hit the pixels, the ties between them and the edges.
    grid = (
        (draw.coarse(shape, integers=False) / 2)
        if draw.chance(0.2)
        else draw.between(*draw.pick([(-1.2, 1.2), (-6, 6)]), shape)
    )
    padding = draw.integer(0, 2)

    def sample(x: Tensor, grid: Tensor, mode: int, padding: int, align_corners: bool) -> Tensor:
        return functional.grid_sample(x.double(), grid.double(), MODES[mode], PADDINGS[padding], align_corners).to(
            x.dtype
        )

    mode = draw.pick([0, 2, 2, 3] if axes == 2 else [0, 2])
    return Call("grid_sample", sample, x, grid, mode, padding, draw.chance(), twice=False)


def affine_grid(draw: Draw) -> Call:
    axes, batch = draw.integer(2, 3), draw.integer(1, 3)
    size = [batch, 2, *(draw.integer(2, 7) for _ in range(axes))]
    return Call("affine_grid", functional.affine_grid, draw.normal([batch, axes, axes + 1]), size, draw.chance())


def boxes(draw: Draw, count: int) -> Array:
    corners = draw.between(-3, 12, [count, 2])
    return np.concatenate([corners, corners + draw.between(0.1, 12, [count, 2])], 1)


def roi_align(draw: Draw) -> Call:
    x = draw.normal([draw.integer(1, 3), draw.pick([1, 3, 18]), draw.integer(1, 9), draw.integer(1, 9)])
    count = draw.integer(1, 5)
    numbered = np.concatenate([draw.indices(len(x), [count, 1]).astype(draw.dtype), boxes(draw, count)], 1)

    def align(x: Tensor, rois: Tensor, *options: Any) -> Tensor:
        return torchvision.ops.roi_align(x, rois.detach(), *options)

    size = [draw.integer(1, 4) for _ in range(2)]
    return Call(
        "roi_align",
        align,
        x,
        numbered,
        size,
        draw.pick([1.0, 0.5, 0.3]),
        draw.pick([-1, -1, 1, 2]),
        draw.chance(),
        twice=False,
    )


def of_boxes(op: str, draw: Draw) -> Call:
    count = draw.integer(0, 40)
    scores, classes = draw.normal([count]), draw.indices(3, [count])
    limit = draw.pick([0.0, 0.1, 0.3, 0.5])
    rest: dict[str, list[object]] = {
        "box_iou": [boxes(draw, draw.integer(1, 5))],
        "nms": [scores, limit],
        "batched_nms": [scores, classes, limit],
    }
    # torchvision keeps classes apart by shifting their boxes, which holds only for coordinates above 0.
    own = boxes(draw, count) + 3
    return Call(op, getattr(torchvision.ops, op), own, *rest.get(op, []), twice=count > 0)


def focal_loss(draw: Draw) -> Call:
    shape = draw.shape()
    target = draw.between(0, 1, shape) if draw.chance() else draw.mask(shape).astype(draw.dtype)

    def loss(x: Tensor, target: Tensor, alpha: float, gamma: float, reduction: int) -> Tensor:
        return torchvision.ops.sigmoid_focal_loss(x, target, alpha, gamma, REDUCTIONS[reduction])

    return Call(
        "focal_loss",
        loss,
        draw.normal(shape, 2),
        target,
        draw.pick([0.25, -1]),
        draw.pick([2, 0, 1.5]),
        draw.integer(0, 2),
    )


def ctc_loss(draw: Draw) -> Call:
    steps, batch, classes, longest = draw.integer(1, 14), draw.integer(1, 4), draw.integer(2, 5), draw.integer(1, 6)
    blank, lengths = draw.integer(0, classes - 1), draw.indices(longest + 1, [batch])
    targets = (draw.indices(classes - 1, [batch, longest]) + blank + 1) % classes
    if draw.chance():
        targets = targets[np.arange(longest) < lengths[:, None]]

    # PyTorch's gradient is only right behind a log_softmax.
    def loss(x: Tensor, targets: Tensor, steps: Tensor, lengths: Tensor, blank: int, reduction: int) -> Tensor:
        return functional.ctc_loss(x.log_softmax(2), targets, steps, lengths, blank, REDUCTIONS[reduction], True)

    x = draw.normal([steps, batch, classes], 2)
    return Call(
        "ctc_loss",
        loss,
        x,
        targets,
        draw.indices(steps, [batch]) + 1,
        lengths,
        blank,
        draw.integer(0, 2),
        twice=False,
    )


def rotary_embedding(draw: Draw) -> Call:
    shape, half = draw.shape(1, 3), draw.integer(1, 9)

    def rotate(x: Tensor, positions: Tensor | None, base: float, interleaved: bool) -> Tensor:
        """As a product of complex numbers."""
        places = torch.arange(shape[-1]) if positions is None else positions
        angles = places[..., None] * base ** -(torch.arange(half, dtype=torch.float64) / half)
        real, imaginary = (x[..., ::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)
        turned = torch.view_as_real(torch.complex(real.double(), imaginary.double()) * torch.exp(1j * angles))
        return (turned if interleaved else turned.mT).flatten(-2).to(x.dtype)

    positions = draw.maybe(draw.indices(100_000, draw.broadcastable(shape)))
    return Call(
        "rotary_embedding",
        rotate,
        draw.normal([*shape, 2 * half]),
        positions,
        draw.pick([100.0, 1e4]),
        draw.chance(),
    )


MAKERS: list[Maker] = [
    *[grid_sample] * 4,
    *[roi_align, ctc_loss] * 2,
    *[affine_grid, focal_loss, rotary_embedding],
    *(partial(of_boxes, op) for op in ("box_area", "box_iou", "nms", "batched_nms")),
]
