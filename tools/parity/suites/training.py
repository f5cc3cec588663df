"""Transforms against torchvision; LBFGS, the plateau schedule, GradScaler and spectral_norm against PyTorch."""

from functools import partial
from typing import Any

import numpy as np
import torch
from harness import Context
from torch import Tensor, nn
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from suites._ops_draw import Call, Draw, Maker
from suites.ops import cases


def moved(op: str, draw: Draw) -> Call:
    if op == "cropped":
        draw.dtype = np.float32  # torchvision scales boxes by a float32 ratio.
    size = [draw.integer(2, 12) for _ in range(2)]
    boxes = (
        np.sort(draw.between(0, 1, [draw.integer(0, 3), 2, 2]) * size[::-1], 1).reshape(-1, 4).astype(draw.dtype)
    )

    def move(x: Any, *options: Any, **more: Any) -> Any:
        if op == "cropped":
            return functional.resized_crop(x, *options[0], options[1], **more)
        if op == "turned":
            return functional.rotate(x, options[0], **more)
        return (functional.horizontal_flip if options[0] else functional.vertical_flip)(x)

    def move_all(image: Tensor, boxes: Tensor, mask: Tensor, *options: Any) -> list[Tensor]:
        corners = tv_tensors.BoundingBoxes(boxes.detach(), format="XYXY", canvas_size=size, clamping_mode="hard")
        nearest = InterpolationMode.NEAREST_EXACT if op == "cropped" else InterpolationMode.NEAREST
        return [
            move(image, *options, interpolation=InterpolationMode.BILINEAR),
            move(corners, *options).as_subclass(Tensor),
            move(mask.double(), *options, interpolation=nearest).long(),
        ]

    corner = [draw.integer(0, side - 1) for side in size]
    region = [*corner, *(draw.integer(1, side - start) for side, start in zip(size, corner, strict=True))]
    options: dict[str, list[Any]] = {
        "cropped": [region, [draw.integer(1, 9) for _ in range(2)]],
        "flipped": [draw.chance()],
        "turned": [draw.rng.uniform(-180, 180)],
    }
    return Call(
        op, move_all, draw.between(0, 1, [2, *size]), boxes, draw.indices(9, [1, *size]), *options[op], twice=False
    )


def recoloured(op: str, draw: Draw) -> Call:
    if op == "adjust_hue":
        draw.dtype = np.float32  # torchvision's works in float32.
    image = draw.between(0, 1, [draw.pick([1, 3, 3]), 3, 4])
    if op == "normalize_image":
        return Call(op, functional.normalize, image, *draw.between(0.2, 0.6, [2, len(image)]).tolist())
    if op == "adjust_hue":  # torchvision's has no gradient.
        return Call(
            op, lambda x, turns: functional.adjust_hue(x.detach(), turns), image, draw.rng.uniform(-0.5, 0.5)
        )
    return Call(op, getattr(functional, op), image, draw.rng.uniform(0, 2), twice=False)


def lbfgs(draw: Draw) -> Call:
    draw.dtype = np.float64

    def descend(start: Tensor, lr: float, max_iter: int, history: int, search: int) -> Tensor:
        x = start.detach().clone().requires_grad_()
        optimizer = torch.optim.LBFGS(
            [x], lr, max_iter, history_size=history, line_search_fn=[None, "strong_wolfe"][search]
        )

        def closure() -> Any:
            optimizer.zero_grad()
            loss = (3 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()
            if not search:  # Blind steps on a loss that is not convex would blow up any difference in rounding.
                loss = loss + 10 * x.square().sum()
            loss.backward()
            return loss

        path = []
        for _ in range(3):
            optimizer.step(closure)
            path.append(x.detach().clone())
        return torch.stack(path)

    search = draw.integer(0, 1)
    lr = draw.pick([1.0, 0.01, 8.0] if search else [0.5, 0.1])
    return Call(
        "lbfgs",
        descend,
        draw.between(-0.8, 0.8, [draw.integer(2, 6)]),
        lr,
        draw.pick([1, 4]),
        draw.pick([2, 100]),
        search,
    )


def plateau(draw: Draw) -> Call:
    def rates(
        scores: Tensor, maximize: bool, patience: int, threshold: float, relative: bool, *rest: Any
    ) -> Tensor:
        optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
        schedule = torch.optim.lr_scheduler.ReduceLROnPlateau(
            optimizer, "max" if maximize else "min", 0.5, patience, threshold, "rel" if relative else "abs", *rest
        )
        course = []
        for score in scores.tolist():
            schedule.step(score)
            course.append(optimizer.param_groups[0]["lr"])
        return torch.tensor(course, dtype=torch.float64)

    options = [
        draw.chance(),
        draw.integer(0, 3),
        draw.pick([0.0, 0.1]),
        draw.chance(),
        draw.integer(0, 2),
        draw.pick([0.0, 0.2]),
    ]
    return Call("plateau", rates, draw.between(1, 3, [20]), *options)


def scaler(draw: Draw) -> Call:
    def course(gradients: Tensor, interval: int) -> Tensor:
        weight = torch.zeros((), dtype=torch.float64, requires_grad=True)
        optimizer, scaling = (
            torch.optim.SGD([weight], lr=0.5),
            torch.amp.GradScaler("cpu", growth_interval=interval),
        )
        seen = []
        for gradient in gradients.tolist():
            scaling.scale(weight * gradient).backward()
            scaling.step(optimizer)
            scaling.update()
            optimizer.zero_grad()
            seen += [weight.item(), scaling.get_scale()]
        return torch.tensor(seen, dtype=torch.float64)

    return Call("scaler", course, draw.rng.choice([1, -0.5, 3, 2, np.inf, np.nan], 12), draw.integer(1, 3))


def spectral_norm(draw: Draw) -> Call:
    transposed = draw.chance()

    def thrice(x: Tensor, weight: Tensor, u: Tensor, v: Tensor, _: bool) -> Tensor:
        layer = nn.utils.spectral_norm((nn.ConvTranspose1d if transposed else nn.Conv1d)(2, 3, 2, bias=False))
        state = {"weight_orig": weight, "weight_u": u.detach().clone(), "weight_v": v.detach().clone()}
        return torch.stack(
            [torch.func.functional_call(layer.train(i < 2), state, x, strict=True) for i in range(3)]
        )

    weight = draw.normal([2, 3, 2] if transposed else [3, 2, 2])
    return Call(
        "spectral_norm", thrice, draw.normal([2, 2, 4]), weight, draw.normal([3]), draw.normal([4]), transposed
    )


def run(context: Context) -> None:
    colours = ["normalize_image", *(f"adjust_{what}" for what in ("brightness", "contrast", "saturation", "hue"))]
    transforms: list[Maker] = [partial(moved, op) for op in ("cropped", "flipped", "turned")]
    context.compare(
        "transforms",
        cases(context, [*transforms, *(partial(recoloured, op) for op in colours)]),
        sample_bytes=60_000,
    )
    context.compare("training", cases(context, [lbfgs, plateau, scaler, spectral_norm]), sample_bytes=40_000)
