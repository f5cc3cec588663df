"""`paddle::interpolate` against Paddle's Python function and both versions of its ops, with gradients."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import paddle
from harness import Answer, Array, Case, Context, Fault
from paddle import _C_ops, _legacy_C_ops

from suites._resize import chance, follows_matrices, random_input, random_lengths, random_scales

Options = dict[str, Any]
# Paddle's step is a float32 for every dtype, and each of its kernels rounds the coordinates in its own places.
TOLERANCES = {"float64": 2e-5, "float32": 2e-5, "uint8": 1.01}


def method_of(options: Options, rank: int) -> str:
    names = {"linear": ["linear", "bilinear", "trilinear"][rank - 3], "cubic": "bicubic"}
    mode: str = options["mode"]
    return names.get(mode, mode)


def is_channels_last(options: Options) -> bool:
    return options["data_format"].endswith("C")


def call_function(x: Any, options: Options) -> Any:
    return paddle.nn.functional.interpolate(x, **{**options, "mode": method_of(options, x.ndim)})


def call_op(x: Any, options: Options) -> Any:
    """The op itself, which takes what the Python function keeps from it."""
    method = method_of(options, x.ndim)
    out_size = paddle.to_tensor(options["out_size"], "int32") if "out_size" in options else None
    size_tensor = [paddle.to_tensor([length], "int32") for length in options.get("size_tensor", [])] or None
    depth, height, width = ([-1, -1, -1] + options.get("size", []))[-3:]
    attributes = {
        "data_layout": "NHWC" if is_channels_last(options) else "NCHW",
        "out_d": depth,
        "out_h": height,
        "out_w": width,
        "scale": options.get("scale_factor", []),
        "interp_method": method,
        "align_corners": options.get("align_corners", False),
        "align_mode": options.get("align_mode", 0),
    }
    if options["version"] == 2:
        return getattr(_C_ops, f"{method}_interp")(x, out_size, size_tensor, None, *attributes.values())
    attributes["scale"] = options.get("scale_factor", [0.0])[0]
    flat = [part for pair in attributes.items() for part in pair]
    return getattr(_legacy_C_ops, f"{method}_interp")(x, out_size, *flat)


def call(x: Any, options: Options) -> Any:
    return (call_op if "version" in options else call_function)(x, options)


def random_options(rng: np.random.Generator, lengths: list[int]) -> Options:
    count = len(lengths)
    mode = str(rng.choice({1: ["linear"], 2: ["nearest", "linear", "cubic"], 3: ["nearest", "linear"]}[count]))
    spatial = "DHW"[-count:]
    options: Options = {"mode": mode, "data_format": f"N{spatial}C" if chance(rng, 0.5) else f"NC{spatial}"}
    if chance(rng, 0.5):
        # Of version 1, current releases keep only the 2-D nearest and linear ops, without size_tensor.
        options["version"] = 1 if count == 2 and mode != "cubic" and chance(rng, 0.6) else 2
        tensors = ["out_size", "size_tensor"][: options["version"]]
        options |= {key: random_lengths(rng, count) for key in tensors if chance(rng, 0.25)}
    if chance(rng, 0.5):
        options["size"] = random_lengths(rng, count)
    else:
        options["scale_factor"] = random_scales(rng, lengths)
        if options.get("version") == 1:
            options.pop("out_size", None)  # With both, the op corrupts its heap.
            options["scale_factor"] = random_scales(rng, [min(lengths)]) * count
        elif "version" in options:
            # Paddle leaves its buffers if the scale takes a longer output beyond the input.
            reach = [int(length * scale) for length, scale in zip(lengths, options["scale_factor"], strict=True)]
            for key in options.keys() & {"out_size", "size_tensor"}:
                options[key] = np.minimum(options[key], reach).tolist()
        else:
            # With the channels last, Paddle recomputes from the wrong axes.
            options["recompute_scale_factor"] = not is_channels_last(options) and chance(rng, 0.5)
    if mode != "nearest" or "version" in options:
        options["align_corners"] = chance(rng, 0.35)
    if "version" not in options and count == 2 and mode != "nearest" and chance(rng, 0.25):
        options["antialias"] = True
    elif mode == "linear":
        options["align_mode"] = int(rng.integers(2))
    return options


def random_case(rng: np.random.Generator) -> Case:
    lengths = random_lengths(rng, int(rng.choice([1, 2, 2, 2, 3])))
    options = random_options(rng, lengths)
    if chance(rng, 0.05):
        options = {"mode": "area", "size": random_lengths(rng, len(lengths)), "data_format": options["data_format"]}
    has_uint8 = options["mode"] in ("nearest", "linear") and "antialias" not in options
    dtype = str(rng.choice(["float32", "float64", "uint8" if has_uint8 else "float32"], p=[0.45, 0.35, 0.2]))
    batch, channels = int(rng.integers(1, 3)), int(rng.choice([1, 2, 3, 9]))
    shape = [batch, *lengths, channels] if is_channels_last(options) else [batch, channels, *lengths]
    tolerance = 0 if dtype == "uint8" and options["mode"] == "nearest" else TOLERANCES[dtype]
    case = Case("resize.paddle", options, [random_input(rng, shape, dtype)], channels_last=chance(rng, 0.3))
    case.atol, case.rtol = tolerance, 0 if dtype == "uint8" else tolerance

    x: Any = paddle.to_tensor(case.inputs[0], stop_gradient=dtype == "uint8")
    y = call(x, options)
    case.outputs = [y.numpy()]
    if dtype != "uint8":
        case.dy = random_input(rng, y.shape, dtype)
        y.backward(paddle.to_tensor(case.dy))
        case.grads = [x.grad.numpy()]
    return case


def spatial_axes(case: Case) -> range:
    first = 1 if is_channels_last(case.options) else 2
    return range(first, first + case.inputs[0].ndim - 2)


def axis_matrix(options: Options, number: int, before: int, after: int) -> Array:
    """What Paddle's plainest form, the 2-D channels-first op on floats, does to one axis."""
    lines = paddle.eye(before, dtype="float32").reshape([1, before, 1, before])
    plain: Options = {key: options[key] for key in ("mode", "align_corners", "align_mode") if key in options}
    plain |= {"data_format": "NCHW", "size": [2, after]}
    if options["mode"] != "area":
        plain |= {"version": 2, "out_size": plain.pop("size")}
    drops_scale = options.get("version") == 1 or "size_tensor" in options or options.get("recompute_scale_factor")
    if "scale_factor" in options and not drops_scale:
        plain["scale_factor"] = [2.0, options["scale_factor"][number]]
    return call(lines, plain)[0, :, 0].numpy().T


def fault(name: str, applies: Callable[[Case], bool]) -> Fault:
    """A fault that `applies` to a case, and in which we give what Paddle's plainest form gives."""

    def explains(case: Case, answer: Answer) -> bool:
        if not answer.outputs or not applies(case):
            return False
        before, after = case.inputs[0].shape, answer.outputs[0].shape
        axes = spatial_axes(case)
        matrices = {axis: axis_matrix(case.options, i, before[axis], after[axis]) for i, axis in enumerate(axes)}
        if before == after:
            matrices = {}
        if case.dy is not None and case.dy.shape != after:
            case = replace(case, dy=None)
        return follows_matrices(case, answer, matrices)

    return Fault(name, explains)


def has_one_output(case: Case) -> bool:
    return any(case.outputs[0].shape[axis] == 1 for axis in spatial_axes(case))


FAULTS = [
    fault(
        "area ignores data_format", lambda case: case.options["mode"] == "area" and is_channels_last(case.options)
    ),
    fault(
        "1-D uint8 truncates its weights", lambda case: case.inputs[0].ndim == 3 and case.inputs[0].dtype == "uint8"
    ),
    fault(
        "one output is sampled as in 2-D only there", lambda case: case.inputs[0].ndim != 4 and has_one_output(case)
    ),
    fault(
        "the backward uses a scale that size_tensor overrode",
        lambda case: case.options.keys() >= {"size_tensor", "scale_factor"},
    ),
    fault(
        "what is left of version 1 samples by the scale, as version 2 does",
        lambda case: case.options.get("version") == 1 and "scale_factor" in case.options,
    ),
]


def run(context: Context) -> None:
    cases = (random_case(context.rng) for _ in range(context.count))
    context.compare("resize_paddle", cases, FAULTS, sample_bytes=160_000)
