"""Pooling against PyTorch: values, indices and gradients."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as functional
from harness import Answer, Array, Case, Context, Fault, torch_case

from ._pooling import (
    Generator,
    answered,
    any_axis,
    fields_for,
    keeps_signs,
    pick,
    random_shape,
    random_values,
    random_windows,
    repeats_gradient_of_shared_index,
    windows_hold_data,
)


def peer_case(rng: Generator, op: str, options: dict[str, Any], inputs: list[Array], *arguments: Any) -> Case:
    """PyTorch's function of the same name. It computes float16 in float32, as we do, only if it is told to."""
    name = op.removesuffix("_with_indices") + f"{inputs[0].ndim - 2}d"

    def call(x: torch.Tensor, *rest: torch.Tensor) -> Any:
        result = getattr(functional, name)(x.float() if x.dtype == torch.float16 else x, *rest, *arguments)
        return result.to(x.dtype) if isinstance(result, torch.Tensor) else (result[0].to(x.dtype), result[1])

    return torch_case(rng, op, options, inputs, call, **fields_for(rng, inputs[0]))


def padded_windows(rng: Generator, rank: int, dilated: bool) -> dict[str, Any]:
    options = random_windows(rng, rank, dilated)
    padding = [int(rng.integers(kernel // 2 + 1)) for kernel in options["kernel"]]
    return {**options, "padding": padding, "ceil_mode": rng.random() < 0.4}


def contest(rng: Generator, shape: list[int], dtype: str) -> Array:
    """An input for maxima: often with ties, and sometimes with NaN and -inf."""
    x = random_values(rng, shape, dtype, ties=rng.random() < 0.5)
    if x.dtype.kind == "f" and rng.random() < 0.2:
        x[rng.random(shape) < 0.5] = -np.inf
        x[rng.random(shape) < 0.1] = np.nan
    return x


def maximum(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    options = padded_windows(rng, len(shape) - 2, dilated=True)
    if not windows_hold_data(shape, options):
        return None
    if len(shape) > 3 and rng.random() < 0.1:
        dtype = pick(rng, ["uint8", "int8", "int32"])
    with_indices = rng.random() < 0.6
    arguments = [options[key] for key in ("kernel", "stride", "padding")]
    arguments += [options.get("dilation", 1), options["ceil_mode"], with_indices]
    return peer_case(
        rng, "max_pool" + "_with_indices" * with_indices, options, [contest(rng, shape, dtype)], *arguments
    )


def average(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    options = padded_windows(rng, len(shape) - 2, dilated=False)
    refused_in_3d = len(shape) == 5 and any(np.less(shape[2:], options["kernel"]))
    if refused_in_3d or not windows_hold_data(shape, options):
        return None
    arguments = [options[key] for key in ("kernel", "stride", "padding", "ceil_mode")]
    if len(shape) > 3 and rng.random() < 0.15:
        options["divisor_override"] = pick(rng, [1, 3, -2])
        arguments += [True, options["divisor_override"]]
    else:
        options["count_include_pad"] = rng.random() < 0.5
        arguments += [options["count_include_pad"]]
    return peer_case(rng, "avg_pool", options, [random_values(rng, shape, dtype)], *arguments)


def norm(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    options = random_windows(rng, len(shape) - 2, dilated=False)
    options |= {"p": pick(rng, [1, 1.5, 2, 2, 3, 4]), "ceil_mode": rng.random() < 0.2}
    if not windows_hold_data(shape, options):
        return None
    signs = rng.choice([-1, 1], shape) if options["p"] % 2 == 0 or rng.random() < 0.1 else 1
    x = (rng.uniform(0.1, 2, shape) * signs).astype(dtype)
    arguments = [options["kernel"], options["stride"]] if len(shape) > 3 else options["kernel"] + options["stride"]
    return peer_case(rng, "lp_pool", options, [x], options["p"], *arguments, options["ceil_mode"])


def adaptive(rng: Generator, shape: list[int], dtype: str) -> Case:
    size = rng.integers(1, pick(rng, [2, 5, 9]), len(shape) - 2).tolist()
    if rng.random() < 0.5:
        return peer_case(rng, "adaptive_avg_pool", {"size": size}, [random_values(rng, shape, dtype)], size)
    return peer_case(
        rng, "adaptive_max_pool_with_indices", {"size": size}, [contest(rng, shape, dtype)], size, True
    )


def unpool(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    options = padded_windows(rng, len(shape) - 2, dilated=False) | {"size": shape[2:], "ceil_mode": False}
    if not windows_hold_data(shape, options):
        return None
    arguments = [options[key] for key in ("kernel", "stride", "padding")]
    x = torch.tensor(random_values(rng, shape, "float64"))
    values, indices = getattr(functional, f"max_pool{x.ndim - 2}d")(x, *arguments, return_indices=True)
    return peer_case(
        rng, "max_unpool", options, [values.numpy().astype(dtype), indices.numpy()], *arguments, shape[2:]
    )


def random_case(rng: Generator) -> Case | None:
    draw = pick(rng, [maximum, maximum, average, average, norm, adaptive, unpool])
    return draw(
        rng, random_shape(rng, int(rng.integers(1, 4))), pick(rng, ["float32"] * 3 + ["float64", "float16"])
    )


def scales_up_cut_windows(case: Case, _: Answer) -> bool:
    is_cut = any_axis(case, lambda axis: axis.overhang > 0 and not axis.ceil_starts_past_data)
    return case.op == "lp_pool" and case.options["ceil_mode"] and is_cut


FAULTS = [
    Fault("max_unpool gives a gradient to values that it overwrote", repeats_gradient_of_shared_index),
    Fault("lp_pool sums x^p, not |x|^p", keeps_signs),
    Fault("lp_pool scales up a window that ceil mode cuts short", scales_up_cut_windows),
]


def run(context: Context) -> None:
    context.compare("pool_torch", answered(context, random_case), FAULTS, sample_bytes=200_000)
