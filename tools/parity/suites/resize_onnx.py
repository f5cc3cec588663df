"""`resize` against ONNX's reference implementation and onnxruntime. Neither has gradients."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np
import onnx
import onnxruntime
from harness import Answer, Array, Case, Context, Fault
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from suites._resize import chance, random_input, random_lengths, random_scales
from suites._resize_spec import Axis, axes_of, by_specification

Options = dict[str, Any]
Peer = Callable[[onnx.ModelProto, Array], Array | None]
COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def as_floats(values: Any) -> list[float]:
    """As an ONNX file holds them."""
    return np.asarray(values, np.float32).tolist()


def model_of(options: Options, x: Array) -> onnx.ModelProto:
    dtypes = {"roi": np.float32, "scales": np.float32, "sizes": np.int64}
    opset = 11 if options["coordinate_transformation_mode"] == "tf_half_pixel_for_nn" else 19
    given: Options = ({"roi": [], "scales": []} if opset == 11 else {}) | options
    constants = [numpy_helper.from_array(np.array(given[key], dtypes[key]), key) for key in dtypes if key in given]
    attributes = {key: value for key, value in options.items() if key not in dtypes}
    node = helper.make_node("Resize", ["x", *(key * (key in given) for key in dtypes)], ["y"], **attributes)
    element = helper.np_dtype_to_tensor_dtype(x.dtype)
    ends = [[helper.make_tensor_value_info(name, element, shape)] for name, shape in (("x", x.shape), ("y", None))]
    graph = helper.make_graph([node], "resize", ends[0], ends[1], constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def ask_reference(model: onnx.ModelProto, x: Array) -> Array:
    outputs: Any = ReferenceEvaluator(model).run(None, {"x": x})
    return outputs[0]


def ask_runtime(model: onnx.ModelProto, x: Array) -> Array | None:
    """None for the many valid calls that onnxruntime does not implement."""
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, {"x": x})[0]
    except (runtime_errors.Fail, runtime_errors.NotImplemented, runtime_errors.RuntimeException):
        return None


def random_filter(rng: np.random.Generator) -> Options:
    options: Options = {"mode": str(rng.choice(["nearest", "linear", "cubic"]))}
    if options["mode"] == "nearest":
        return options | {"nearest_mode": str(rng.choice(ROUNDINGS))}
    if options["mode"] == "cubic":
        options["cubic_coeff_a"] = float(rng.choice([-0.75, -0.5, -1, -0.625]))
    return options | {key: 1 for key in ("antialias", "exclude_outside") if chance(rng, 0.3)}


def random_call(rng: np.random.Generator, usual_axes: bool) -> tuple[Options, Array]:
    """With `usual_axes`, only the spatial axes of an image or volume change."""
    if usual_axes:
        spatial = random_lengths(rng, int(rng.choice([1, 2, 2, 2, 3])))
        shape = [int(rng.integers(1, 3)), int(rng.integers(1, 4)), *spatial]
        changed = list(range(2, len(shape)))
    else:
        shape = random_lengths(rng, int(rng.integers(1, 6)))
        changed = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    options = random_filter(rng) | {"coordinate_transformation_mode": str(rng.choice(COORDINATES))}
    axes = list(range(len(shape)))
    if chance(rng, 0.5):
        axes = changed
        options["axes"] = [axis - len(shape) * chance(rng, 0.3) for axis in axes]

    if chance(rng, 0.5):
        scales = dict(zip(changed, random_scales(rng, [shape[axis] for axis in changed]), strict=True))
        options["scales"] = as_floats([scales.get(axis, 1) for axis in axes])
    else:
        sizes = dict(zip(changed, random_lengths(rng, len(changed)), strict=True))
        options["sizes"] = [sizes.get(axis, shape[axis]) for axis in axes]
        if "axes" in options and chance(rng, 0.4):
            options["keep_aspect_ratio_policy"] = str(rng.choice(["not_larger", "not_smaller"]))
    if options["coordinate_transformation_mode"] == "tf_crop_and_resize":
        edges = np.array([rng.uniform(-0.3, 1.3, 2) if axis in changed else (0, 1) for axis in axes])
        options |= {"roi": as_floats(edges.T.ravel()), "extrapolation_value": float(rng.integers(0, 9))}
    return options, random_input(rng, shape, str(rng.choice(["float32", "float32", "float64", "float16", "uint8"])))


def cases_of(context: Context, peer: Peer, tolerances: dict[str, float]) -> Iterator[Case]:
    made = 0
    while made < context.count:
        options, x = random_call(context.rng, usual_axes=chance(context.rng, 0.8 if peer is ask_runtime else 0.3))
        fits_opset_11 = not options.keys() & {"axes", "antialias", "roi"}
        if peer is ask_runtime and fits_opset_11 and chance(context.rng, 0.15):
            options["coordinate_transformation_mode"] = "tf_half_pixel_for_nn"
        lengths = [axis.out for axis in axes_of(options, x.shape).values()]
        if min(lengths) < 1 or math.prod(lengths) > 20_000 or (y := peer(model_of(options, x), x)) is None:
            continue
        made += 1
        tolerance = 0 if options["mode"] == "nearest" else tolerances[x.dtype.name]
        fields: Options = {"atol": tolerance, "rtol": 0 if x.dtype == np.uint8 else tolerance}
        yield Case("resize.onnx", options, [x], [y], channels_last=chance(context.rng, 0.5), **fields)


def fault(name: str, applies: Callable[[Case, Axis], bool]) -> Fault:
    """A fault that `applies` to some axis of a case, and in which we follow the specification."""

    def explains(case: Case, answer: Answer) -> bool:
        axes = axes_of(case.options, case.inputs[0].shape).values()
        return any(applies(case, axis) for axis in axes) and by_specification(case, answer)

    return Fault(name, explains)


def has_fractional_corner(case: Case, axis: Axis) -> bool:
    return axis.coordinates == "align_corners" and "scales" in case.options and axis.scale * axis.length != axis.out


def is_near_a_tie(case: Case, axis: Axis) -> bool:
    """Whether rounding can tip a coordinate over: to another neighbour, or out of the input."""
    if case.options["mode"] == "nearest":
        unit = Fraction(1, 2)
    elif axis.coordinates == "tf_crop_and_resize" and axis.length > 1:
        unit = Fraction(axis.length - 1)
    else:
        return False
    sources = [axis.source(i) for i in range(axis.out * axis.is_resized)]
    return any(abs(source - unit * round(source / unit)) < 2e-5 for source in sources)


def is_on_a_pixel(case: Case, axis: Axis) -> bool:
    sources = [axis.source(i) for i in range(axis.out * axis.is_resized)]
    return case.options["mode"] != "nearest" and any(abs(source - round(source)) < 1e-12 for source in sources)


def keeps_only_a_tail(case: Case, axis: Axis) -> bool:
    """Whether exclude_outside divides by a small sum, which magnifies the rounding of float32 weights."""
    return "exclude_outside" in case.options and axis.source(axis.out - 1) > axis.length - Fraction(1, 2)


def keeps_its_length(case: Case, axis: Axis) -> bool:
    return axis.is_resized and axis.out == axis.length


def has_rounded_product(case: Case, axis: Axis) -> bool:
    return "scales" in case.options and int(np.float32(axis.length * float(axis.scale))) != axis.out


def has_policy_on_negative_axis(case: Case, axis: Axis) -> bool:
    return "keep_aspect_ratio_policy" in case.options and min(case.options["axes"]) < 0


def saturates_between_axes(case: Case, axis: Axis) -> bool:
    return case.inputs[0].dtype == np.uint8 and ("antialias" in case.options or case.options["mode"] == "cubic")


def extrapolates_with_antialias(case: Case, axis: Axis) -> bool:
    return "antialias" in case.options and any(axis.is_outside(i) for i in range(axis.out))


SHARED_FAULTS = [
    fault("the corner of a fractional length is rounded", has_fractional_corner),
    fault("rounding tips an exact tie", is_near_a_tie),
    fault("exclude_outside magnifies the rounding of float32 weights", keeps_only_a_tail),
]
REFERENCE_FAULTS = [*SHARED_FAULTS, fault("a window just past a pixel slips by one", is_on_a_pixel)]
RUNTIME_FAULTS = [
    *SHARED_FAULTS,
    fault("an axis of unchanged length ignores its scale or roi", keeps_its_length),
    fault("a length comes from a float32 product", has_rounded_product),
    fault("an aspect-ratio policy skips negative axes", has_policy_on_negative_axis),
    fault("wide filters round and saturate uint8 after each axis", saturates_between_axes),
    fault("antialiasing on NHWC extrapolates the wrong outputs", extrapolates_with_antialias),
]


def run(context: Context) -> None:
    # The reference multiplies the roi in float32. It rounds uint8 halves by noise, and onnxruntime truncates.
    tolerances = {"float64": 1e-5, "float32": 2e-5, "float16": 2e-3, "uint8": 1}
    context.compare("resize_onnx", cases_of(context, ask_reference, tolerances), REFERENCE_FAULTS, 160_000)
    context.compare("resize_onnxruntime", cases_of(context, ask_runtime, tolerances), RUNTIME_FAULTS, 80_000)
