"""`interpolate` against PyTorch's, with gradients."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from harness import Answer, Array, Case, Context, Fault, torch_case
from torch.nn import functional

from suites._resize import agree, chance, follows_matrices, random_input, random_lengths, random_scales

Options = dict[str, Any]
MODES = ["nearest", "nearest-exact", "linear", "linear", "cubic", "cubic", "lanczos", "area"]
# Coordinates in float32 carry an error that grows with the length. PyTorch's uint8 sums are integers, ours floats.
TOLERANCES = {"float64": 1e-10, "float32": 2e-5, "float16": 4e-3, "uint8": 1}


def call(x: torch.Tensor, options: Options) -> torch.Tensor:
    names = {"linear": ["linear", "bilinear", "trilinear"][x.ndim - 3], "cubic": "bicubic"}
    return functional.interpolate(x, **{**options, "mode": names.get(options["mode"], options["mode"])})


def on_one_axis(options: Options, axis: int, before: list[int]) -> Options:
    """The options that resize only `axis`, as the last one after axes that `before` keeps."""
    key = "size" if "size" in options else "scale_factor"
    return {**options, key: [*before, options[key][axis]]}


def call_axis_by_axis(x: torch.Tensor, options: Options) -> torch.Tensor:
    """For the ranks at which PyTorch lacks a mode: its 2-D op on images that are one row high."""
    for axis in range(x.ndim - 2):
        rows = x.movedim(2 + axis, -1)
        resized = call(rows.reshape(1, -1, 1, rows.shape[-1]), on_one_axis(options, axis, [1]))
        x = resized.reshape(*rows.shape[:-1], -1).movedim(-1, 2 + axis)
    return x


def random_options(rng: np.random.Generator, lengths: list[int]) -> Options:
    mode = str(rng.choice(MODES))
    options: Options = {"mode": mode}
    if chance(rng, 0.5):
        options["size"] = random_lengths(rng, len(lengths))
    else:
        options |= {"scale_factor": random_scales(rng, lengths), "recompute_scale_factor": chance(rng, 0.3)}
    if mode in ("linear", "cubic"):
        options |= {"align_corners": chance(rng, 0.35), "antialias": chance(rng, 0.35)}
    elif mode == "lanczos":
        options["antialias"] = True
    return options


def random_case(rng: np.random.Generator) -> Case:
    lengths = random_lengths(rng, int(rng.choice([1, 2, 2, 2, 3])))
    options = random_options(rng, lengths)
    mode = options["mode"]
    native = len(lengths) == 2 or not (mode in ("cubic", "lanczos") or options.get("antialias"))
    dtype = str(rng.choice(["float32", "float32", "float64", "float16", "uint8"]))
    has_uint8 = mode.startswith("nearest") or (len(lengths) == 2 and mode != "area")
    if dtype == "uint8" and not has_uint8:
        dtype = "float64"
    x = random_input(rng, [int(rng.integers(1, 3)), int(rng.choice([1, 2, 3, 4, 9])), *lengths], dtype)
    channels_last = chance(rng, 0.5)

    def function(tensor: torch.Tensor) -> torch.Tensor:
        # PyTorch rounds its weights and partial sums to float16. We sum in float32, so it is asked to as well.
        wide = tensor.float() if dtype == "float16" else tensor
        if channels_last:
            wide = wide.movedim(1, -1).contiguous().movedim(-1, 1)
        return (call if native else call_axis_by_axis)(wide, options).to(tensor.dtype)

    tolerance = 0 if dtype == "uint8" and mode.startswith("nearest") else TOLERANCES[dtype]
    fields = {"channels_last": channels_last, "atol": tolerance, "rtol": 0 if dtype == "uint8" else tolerance}
    return torch_case(rng, "resize.torch", options, [x], function, **fields)


def forward_matrices(case: Case, function: Callable[[torch.Tensor, Options], torch.Tensor]) -> dict[int, Array]:
    """What a forward of PyTorch's does to each axis alone."""
    x = case.inputs[0]
    dtype = torch.float64 if x.dtype == np.float64 and function is call_axis_by_axis else torch.float32
    return {
        2 + axis: function(torch.eye(length, dtype=dtype)[None], on_one_axis(case.options, axis, []))[0].numpy().T
        for axis, length in enumerate(x.shape[2:])
    }


def nearest_depends_on_the_kernel(case: Case, answer: Answer) -> bool:
    return case.options["mode"].startswith("nearest") and follows_matrices(
        case, answer, forward_matrices(case, call)
    )


def backward_ignores_an_unchanged_length(case: Case, answer: Answer) -> bool:
    lengths = zip(case.inputs[0].shape[2:], case.outputs[0].shape[2:], strict=True)
    return (
        (case.options["mode"] == "cubic" or bool(case.options.get("antialias")))
        and any(before == after for before, after in lengths)
        and bool(answer.outputs)
        and agree(case, answer.outputs[0], case.outputs[0])
        and follows_matrices(case, answer, forward_matrices(case, call_axis_by_axis))
    )


FAULTS = [
    Fault("nearest differs from PyTorch's own float32 1-D forward", nearest_depends_on_the_kernel),
    Fault(
        "at an unchanged length, the backward is not the forward's transpose", backward_ignores_an_unchanged_length
    ),
]


def run(context: Context) -> None:
    torch.set_num_threads(1)
    cases = (random_case(context.rng) for _ in range(context.count))
    context.compare("resize_torch", cases, FAULTS, sample_bytes=210_000)
