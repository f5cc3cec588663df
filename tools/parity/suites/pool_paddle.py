"""Pooling against Paddle: values, indices and gradients."""

from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as functional
from harness import Answer, Case, Context, Fault

from ._pooling import (
    Generator,
    answered,
    any_axis,
    axes_of,
    in_data_format,
    keeps_signs,
    paddle_case,
    pick,
    random_shape,
    random_values,
    random_windows,
    repeats_gradient_of_shared_index,
    windows_hold_data,
)


def padded_windows(rng: Generator, rank: int, any_padding: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Our options, and Paddle's arguments."""
    options = random_windows(rng, rank, dilated=False) | {"ceil_mode": rng.random() < 0.3}
    before, after = (rng.integers(0, options["kernel"]).tolist() for _ in range(2))
    kind = pick(rng, ["even", "uneven", "SAME", "VALID"]) if any_padding else "even"
    if kind in ("SAME", "VALID"):
        options |= {"auto_pad": "SAME_UPPER" if kind == "SAME" else kind, "ceil_mode": False}
        padding = kind
    else:
        options["padding"] = before if kind == "even" else before + after
        padding = before if kind == "even" else np.column_stack([before, after]).ravel().tolist()
    names = {"kernel_size": "kernel", "stride": "stride", "ceil_mode": "ceil_mode"}
    return options, {"padding": padding} | {theirs: options[ours] for theirs, ours in names.items()}


def sliding(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    rank = len(shape) - 2
    op = pick(rng, ["max_pool", "max_pool_with_indices", "avg_pool", "avg_pool"] + ["lp_pool"] * (rank < 3))
    options, arguments = padded_windows(rng, rank, any_padding=op != "max_pool_with_indices")
    if not windows_hold_data(shape, options):
        return None
    x = random_values(rng, shape, dtype, ties=op.startswith("max") and rng.random() < 0.5)
    function = getattr(functional, f"{op.removesuffix('_with_indices')}{rank}d")
    if op == "max_pool_with_indices":
        # A window past the data gets an index outside the plane, and Paddle's backward would write there.
        if options["ceil_mode"] and any(axis.ceil_starts_past_data for axis in axes_of(shape, options)):
            return None
        return paddle_case(rng, op, options, [x], lambda t: function(t, return_mask=True, **arguments))
    if op == "avg_pool":
        options["count_include_pad"] = rng.random() < 0.5
        arguments["exclusive"] = not options["count_include_pad"]
    if op == "lp_pool":
        options["p"] = arguments["norm_type"] = pick(rng, [1, 2, 2, 3, 4])
        signs = rng.choice([-1, 1], shape) if options["p"] % 2 == 0 or rng.random() < 0.2 else 1
        x = (rng.uniform(0.1, 2, shape) * signs).astype("float32")

    def call(t: Any, data_format: str) -> Any:
        return function(t, **arguments, **({"data_format": data_format} if rank > 1 else {}))

    return paddle_case(rng, op, options, [x], in_data_format(rng, rank, call))


def adaptive(rng: Generator, shape: list[int], dtype: str) -> Case:
    rank = len(shape) - 2
    size = rng.integers(1, pick(rng, [2, 5, 9]), rank).tolist()
    with_indices = rng.random() < 0.5
    function = getattr(functional, f"adaptive_{'max' if with_indices else 'avg'}_pool{rank}d")
    arguments = [size if rank > 1 else size[0]] + [True] * with_indices
    op = "adaptive_max_pool_with_indices" if with_indices else "adaptive_avg_pool"
    x = random_values(rng, shape, dtype, ties=with_indices and rng.random() < 0.5)
    return paddle_case(rng, op, {"size": size}, [x], lambda t: function(t, *arguments))


def unpool(rng: Generator, shape: list[int], dtype: str) -> Case | None:
    rank = len(shape) - 2
    options = random_windows(rng, rank, dilated=False) | {"size": shape[2:]}
    if not windows_hold_data(shape, options):
        return None
    windows = options["kernel"], options["stride"]
    x = paddle.to_tensor(random_values(rng, shape, dtype))
    pooled = getattr(functional, f"max_pool{rank}d")(x, *windows, return_mask=True)
    function = getattr(functional, f"max_unpool{rank}d")
    inputs = [tensor.numpy() for tensor in pooled]
    return paddle_case(rng, "max_unpool", options, inputs, lambda *t: function(*t, *windows, output_size=shape))


def random_case(rng: Generator) -> Case | None:
    draw = pick(rng, [sliding] * 6 + [adaptive, unpool])
    return draw(rng, random_shape(rng, int(rng.integers(1, 4))), pick(rng, ["float32", "float32", "float64"]))


def keeps_window_past_data(case: Case, _: Answer) -> bool:
    return bool(case.options.get("ceil_mode")) and any_axis(case, lambda axis: axis.ceil_starts_past_data)


def counts_end_padding_as_begin(case: Case, _: Answer) -> bool:
    return bool(case.options.get("count_include_pad")) and any_axis(case, lambda axis: axis.after != axis.before)


def divides_gradient_in_float32(case: Case, ours: Answer) -> bool:
    if (
        not case.op.endswith("avg_pool")
        or case.inputs[0].dtype != np.float64
        or "of gradient" not in ours.difference
    ):
        return False
    return np.allclose(np.asarray(ours.grads[0]), np.asarray(case.grads[0]), rtol=0, atol=1e-5)


FAULTS = [
    Fault("ceil mode keeps a window that starts past the data", keeps_window_past_data),
    Fault("the gradient of a float64 mean has float32's precision", divides_gradient_in_float32),
    Fault("exclusive=False takes the padding at the end to be that at the start", counts_end_padding_as_begin),
    Fault("max_unpool gives a gradient to values that it overwrote", repeats_gradient_of_shared_index),
    Fault("lp_pool sums x^p, not |x|^p", keeps_signs),
]


def run(context: Context) -> None:
    context.compare("pool_paddle", answered(context, random_case), FAULTS, sample_bytes=120_000)
