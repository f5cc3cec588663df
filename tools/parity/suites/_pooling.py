"""Random calls for the pooling and depth/space suites, and how ONNX and Paddle answer them."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from harness import Answer, Array, Case, Context

Generator: TypeAlias = np.random.Generator
TOLERANCES = {"float16": 4e-3, "float32": 2e-5, "float64": 1e-11}


@dataclass
class Axis:
    """The windows of a case along one axis, as ONNX's text defines them."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def extent(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def room(self) -> int:
        """How far the first window can slide before it leaves the padding."""
        return self.length + self.before + self.after - self.extent

    @property
    def same_padding(self) -> int:
        """The total that SAME asks for, which may be negative."""
        return (self.length - 1) // self.stride * self.stride + self.extent - self.length

    @property
    def overhang(self) -> int:
        """How far ceil mode's last window reaches past the padding."""
        return -self.room % self.stride

    @property
    def ceil_starts_past_data(self) -> bool:
        return self.room + self.overhang >= self.length + self.before

    def has_empty_window(self, ceil_mode: bool) -> bool:
        last = self.room + (self.overhang if ceil_mode else 0)
        if ceil_mode and self.ceil_starts_past_data:
            last -= self.stride
        starts = range(-self.before, last - self.before + 1, self.stride)
        return any(
            not any(0 <= at < self.length for at in range(i, i + self.extent, self.dilation)) for i in starts
        )


def axes_of(shape: Sequence[int], options: dict[str, Any]) -> list[Axis]:
    """Empty for an op without sliding windows."""
    rank = len(options.get("kernel", []))
    padding = options.get("padding", [0] * rank) * 2
    dilation = options.get("dilation", [1] * rank)
    axes = [
        Axis(shape[i + 2], options["kernel"][i], options["stride"][i], dilation[i], padding[i], padding[i + rank])
        for i in range(rank)
    ]
    for axis in axes if is_same(options) else []:
        total = max(axis.same_padding, 0)
        axis.before = (total + (options["auto_pad"] == "SAME_LOWER")) // 2
        axis.after = total - axis.before
    return axes


def is_same(options: dict[str, Any]) -> bool:
    return bool(options.get("auto_pad", "").startswith("SAME"))


def any_axis(case: Case, holds: Callable[[Axis], bool]) -> bool:
    return any(holds(axis) for axis in axes_of(case.inputs[0].shape, case.options))


def pick(rng: Generator, choices: Sequence[Any]) -> Any:
    return choices[int(rng.integers(len(choices)))]


def random_shape(rng: Generator, rank: int) -> list[int]:
    """Mostly small, but now and then with rows or channels that fill several vectors."""
    spatial = rng.integers(1, [0, 14, 10, 7][rank], rank).tolist()
    channels = int(rng.integers(1, 4))
    if rng.random() < 0.15:
        spatial[-1] += int(rng.integers(10, 60 // rank))
    elif rng.random() < 0.15 and rank < 3:
        channels = pick(rng, [8, 21, 33])
    return [int(rng.integers(1, 3)), channels, *spatial]


def random_values(rng: Generator, shape: Sequence[int], dtype: str, ties: bool = False) -> Array:
    if np.dtype(dtype).kind in "iu":
        return rng.integers(0 if dtype == "uint8" else -100, 100, shape).astype(dtype)
    return (rng.integers(-2, 3, shape) if ties else rng.standard_normal(shape)).astype(dtype)


def random_windows(rng: Generator, rank: int, dilated: bool) -> dict[str, Any]:
    options = {"kernel": rng.integers(1, 5, rank).tolist(), "stride": rng.integers(1, 4, rank).tolist()}
    if dilated and rng.random() < 0.3:
        options["dilation"] = rng.integers(1, 4, rank).tolist()
    return options


def windows_hold_data(shape: Sequence[int], options: dict[str, Any]) -> bool:
    axes = axes_of(shape, options)
    return all(axis.room >= 0 and not axis.has_empty_window(options.get("ceil_mode", False)) for axis in axes)


def fields_for(rng: Generator, x: Array) -> dict[str, Any]:
    tolerance = TOLERANCES.get(x.dtype.name, 0)
    return {"channels_last": rng.random() < 0.5, "rtol": tolerance, "atol": tolerance}


def answered(context: Context, draw: Callable[[Generator], Case | None]) -> Iterator[Case]:
    """`context.count` cases. `draw` gives None for a call that its peer cannot answer."""
    found = 0
    for _ in range(20 * context.count + 100):
        if case := draw(context.rng):
            yield case
            found += 1
            if found == context.count:
                return
    raise RuntimeError(f"the peer answered only {found} calls")


def repeats_gradient_of_shared_index(case: Case, ours: Answer) -> bool:
    if case.op != "max_unpool" or "of gradient 0" not in ours.difference:
        return False
    indices = case.inputs[1].reshape(math.prod(case.inputs[1].shape[:2]), -1)
    is_last = [[index not in plane[i + 1 :] for i, index in enumerate(plane)] for plane in indices]
    theirs = np.where(np.reshape(is_last, case.inputs[1].shape), np.asarray(case.grads[0]), 0)
    return np.array_equal(np.asarray(ours.grads[0]), theirs)


def keeps_signs(case: Case, _: Answer) -> bool:
    return case.op == "lp_pool" and case.options["p"] % 2 != 0 and bool((case.inputs[0] < 0).any())


def onnx_outputs(
    peer: str, op_type: str, inputs: Sequence[Array], attributes: dict[str, Any], outputs: int = 1
) -> list[Array] | None:
    """What "reference" or "onnxruntime" makes of one node, or None if it gives up."""
    import onnxruntime
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    feeds = {f"x{i}": x for i, x in enumerate(inputs)}
    names = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op_type, list(feeds), names, **attributes)],
        op_type,
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for n, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in names],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 4
    try:
        with warnings.catch_warnings(action="ignore"):
            if peer == "reference":
                return list(ReferenceEvaluator(model).run(None, feeds))
            session = onnxruntime.InferenceSession(model.SerializeToString(), settings, enable_fallback=False)
            return list(session.run(None, feeds))
    except Exception:  # Both fail with all kinds of exceptions on calls that they do not cover.
        return None


def paddle_case(
    rng: Generator, op: str, options: dict[str, Any], inputs: Sequence[Array], function: Callable[..., Any]
) -> Case:
    """As `torch_case`. Paddle's int32 indices are widened."""
    import paddle

    tensors = [paddle.to_tensor(x, stop_gradient=x.dtype.kind != "f") for x in inputs]
    result = function(*tensors)
    outputs = [result] if isinstance(result, paddle.Tensor) else list(result)
    arrays = [outputs[0].numpy(), *(indices.numpy().astype(np.int64) for indices in outputs[1:])]
    case = Case(op, options, inputs, arrays, **fields_for(rng, inputs[0]))
    if not outputs[0].stop_gradient:
        case.dy = rng.standard_normal(arrays[0].shape).astype(arrays[0].dtype)
        case.grads = [paddle.grad(outputs[0], tensors[0], paddle.to_tensor(case.dy))[0].numpy()]
        case.grads += [None] * (len(inputs) - 1)
    return case


def in_data_format(rng: Generator, rank: int, function: Callable[[Any, str], Any]) -> Callable[[Any], Any]:
    """Calls Paddle's `function(x, data_format)`, with the channels last half of the time."""
    spatial = ["L", "HW", "DHW"][rank - 1]
    if rank == 1 or rng.random() < 0.5:
        return lambda x: function(x, f"NC{spatial}")
    return lambda x: function(x.moveaxis(1, -1).contiguous(), f"N{spatial}C").moveaxis(-1, 1)
