"""x[...] with positions, slices, masks and index tensors, read and assigned, against PyTorch.

In the options a subscript is a position, [begin, end, step], "...", null for a new axis, or {"input": number}.
"""

from typing import Any

import numpy as np
import torch
from harness import Array, Case, Context, torch_case

from suites._ops_draw import Draw


def draw_subscripts(draw: Draw, shape: list[int], inputs: list[Array]) -> list[Any]:
    subscripts: list[Any] = []
    picks, axis = draw.shape(0, 2), 0
    while axis < len(shape) and draw.chance(0.85):
        kind, length = (
            draw.pick(["position", "slice", "slice", "new", "rest", "index", "index", "mask"]),
            shape[axis],
        )
        taken = 1
        if kind == "position":
            subscripts.append(draw.integer(-length, length - 1))
        elif kind == "slice":
            subscripts.append(
                [draw.maybe(draw.integer(-5, 2)), draw.maybe(draw.integer(-1, 6)), draw.integer(1, 2)]
            )
        elif kind == "new" or (kind == "rest" and "..." in subscripts):
            subscripts.append(None)
            taken = 0
        elif kind == "rest":
            subscripts.append("...")
            taken = draw.integer(0, len(shape) - axis)
        else:
            taken = draw.integer(1, min(2, len(shape) - axis)) if kind == "mask" else 1
            subscripts.append({"input": len(inputs)})
            mask = draw.mask(shape[axis : axis + taken])
            inputs.append(mask if kind == "mask" else draw.indices(2 * length, draw.broadcastable(picks)) - length)
        axis += taken
    return subscripts


def in_python(subscripts: list[Any], inputs: Any) -> tuple[Any, ...]:
    def one(entry: Any) -> Any:
        if isinstance(entry, dict):
            return inputs[entry["input"]]
        return slice(*entry) if isinstance(entry, list) else ... if entry == "..." else entry

    return tuple(map(one, subscripts))


def draw_case(rng: np.random.Generator) -> Case:
    draw = Draw(rng)
    shape = [draw.integer(1, 4) for _ in range(draw.integer(1, 4))]
    inputs = [draw.normal(shape), draw.normal([])]
    subscripts = draw_subscripts(draw, shape, inputs)
    options = {"subscripts": subscripts, "action": "read"}
    key = in_python(subscripts, [torch.tensor(x) for x in inputs])
    try:
        places = torch.arange(inputs[0].size).reshape(shape)[key]
    except IndexError:
        return Case("subscripts.apply", options, inputs, refused=True)
    # PyTorch does not say which of a repeat stays, and gives each the gradient.
    if places.unique().numel() == places.numel():
        options["action"] = draw.pick(["read", "=", "fill", "+=", "*=", "= without a tape"])
        inputs[1] = draw.normal(draw.broadcastable(list(places.shape)))

    def apply(x: torch.Tensor, values: torch.Tensor, *_: torch.Tensor) -> torch.Tensor:
        y, action = x.clone(), options["action"]
        if action == "read":
            return y[key]
        y[key] = (
            1.5
            if action == "fill"
            else y[key] + values
            if action == "+="
            else y[key].clone() * values
            if action == "*="
            else values
        )
        return y.detach() if action == "= without a tape" else y

    return torch_case(rng, "subscripts.apply", options, inputs, apply, channels_last=draw.chance())


def run(context: Context) -> None:
    context.compare("subscripts", (draw_case(context.rng) for _ in range(context.count)))
