"""Small programs of views, writes and ops, against PyTorch's in-place operations.

A step is a kind, the position of a handle, and numbers. Views and ops add a handle; the result is all the handles.
"""

from typing import Any

import numpy as np
import torch
from harness import Case, Context, torch_case

Step = list[Any]


def run_step(handles: list[torch.Tensor], step: Step) -> None:
    kind, position, *numbers = step
    a = handles[position]
    if kind in ("select", "transpose", "unsqueeze"):
        handles.append(getattr(a, kind)(*numbers))
    elif kind == "slice":
        handles.append(a[(slice(None),) * numbers[0] + (slice(*numbers[1:]),)])
    elif kind == "zeros":
        # With torch.zeros, PyTorch takes some older views for leaves once a gradient reaches their base.
        handles.append(a.clone().zero_())
    elif kind == "fill":
        a.fill_(numbers[0])
    else:
        # PyTorch refuses a source that overlaps its target.
        b = handles[numbers[0]].clone()
        if kind == "op":
            handles.append(a.clone().sin() * b)
        elif kind == "/=":
            a.div_(2 + b.sin())
        else:
            {"copy": a.copy_, "+=": a.add_, "-=": a.sub_, "*=": a.mul_}[kind](b)


def draw_step(rng: np.random.Generator, handles: list[torch.Tensor]) -> Step:
    position = int(rng.integers(len(handles)))
    shape = handles[position].shape
    if shape and rng.random() < 0.4:
        axis, other = rng.integers(len(shape), size=2).tolist()
        at, length, stride = rng.integers([0, 1, 1], [shape[axis], 4, 3]).tolist()
        views: list[Step] = [
            ["select", position, axis, at],
            ["slice", position, axis, at, at + length, stride],
            ["transpose", position, axis, other],
            ["unsqueeze", position, axis] if len(shape) < 4 else ["select", position, axis, at],
        ]
        return views[rng.integers(len(views))]
    kind = str(rng.choice(["zeros", "op", "fill", "copy", "copy", "+=", "-=", "*=", "/="]))
    fitting = [
        i
        for i, b in enumerate(handles)
        if b.ndim <= len(shape) and all(n in (1, m) for n, m in zip(b.shape[::-1], shape[::-1], strict=False))
    ]
    return [kind, position, int(rng.choice(fitting))]


def draw_case(rng: np.random.Generator) -> Case:
    side = int(rng.integers(2, 4))
    inputs = [rng.standard_normal((side,) * rank) for rank in rng.integers(1, 4, size=2)]
    handles = [torch.tensor(x) for x in inputs]
    steps: list[Step] = []
    for _ in range(rng.integers(3, 14)):
        steps.append(draw_step(rng, handles))
        run_step(handles, steps[-1])

    def program(*x: torch.Tensor) -> torch.Tensor:
        handles = [tensor.clone() for tensor in x]
        for step in steps:
            run_step(handles, step)
        return torch.cat([handle.reshape(-1) for handle in handles])

    return torch_case(rng, "writes.program", {"steps": steps}, inputs, program, rtol=1e-9, atol=1e-9)


def run(context: Context) -> None:
    context.compare("writes", (draw_case(context.rng) for _ in range(context.count)), sample_bytes=60_000)
