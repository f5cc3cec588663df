"""Pooling against ONNX's reference implementation and onnxruntime."""

from functools import partial
from typing import Any

import numpy as np
from harness import Answer, Case, Context, Fault

from ._pooling import (
    Generator,
    answered,
    any_axis,
    fields_for,
    is_same,
    onnx_outputs,
    pick,
    random_shape,
    random_values,
    random_windows,
    windows_hold_data,
)

ONNX_NAMES = {"kernel": "kernel_shape", "stride": "strides", "padding": "pads", "dilation": "dilations"}
SLIDING = {
    "max_pool": "MaxPool",
    "max_pool_with_indices": "MaxPool",
    "avg_pool": "AveragePool",
    "lp_pool": "LpPool",
}
GLOBAL = {
    "global_avg_pool": "GlobalAveragePool",
    "global_max_pool": "GlobalMaxPool",
    "global_lp_pool": "GlobalLpPool",
}


def attributes_of(options: dict[str, Any]) -> dict[str, Any]:
    attributes = {
        ONNX_NAMES.get(key, key): value for key, value in options.items() if key not in ("numbering", "size")
    }
    if options.get("numbering") == "OnnxColumnMajor":
        attributes["storage_order"] = 1
    return attributes


def sliding(peer: str, rng: Generator, shape: list[int]) -> Case | None:
    op = pick(rng, [*SLIDING, "avg_pool"])
    options = random_windows(rng, len(shape) - 2, dilated=True) | {"ceil_mode": rng.random() < 0.3}
    if rng.random() < 0.35:
        options["auto_pad"] = pick(rng, ["VALID", "SAME_UPPER", "SAME_LOWER"])
    elif rng.random() < 0.7:
        options["padding"] = rng.integers(0, options["kernel"] * 2).tolist()
    if op == "avg_pool":
        options["count_include_pad"] = rng.random() < 0.5
    elif op == "lp_pool":
        options["p"] = pick(rng, [1, 2, 3])
    elif op == "max_pool_with_indices":
        options["numbering"] = pick(rng, ["Onnx", "OnnxColumnMajor"])
    if not windows_hold_data(shape, options):
        return None
    dtypes = ["float32"] * 4 + ["float64"] + ["uint8", "int8"] * op.startswith("max")
    x = random_values(rng, shape, pick(rng, dtypes), ties=op.startswith("max") and rng.random() < 0.5)
    outputs = onnx_outputs(peer, SLIDING[op], [x], attributes_of(options), 1 + ("numbering" in options))
    return Case(op, options, [x], outputs, **fields_for(rng, x)) if outputs else None


def whole(peer: str, rng: Generator, shape: list[int]) -> Case | None:
    op = pick(rng, list(GLOBAL))
    options = {"p": pick(rng, [1, 2, 3])} if op == "global_lp_pool" else {}
    x = random_values(rng, shape, "float32")
    outputs = onnx_outputs(peer, GLOBAL[op], [x], options)
    return Case(op, options, [x], outputs, **fields_for(rng, x)) if outputs else None


def unpool(peer: str, rng: Generator, shape: list[int]) -> Case | None:
    options = random_windows(rng, len(shape) - 2, dilated=False) | {"numbering": "Onnx"}
    x = random_values(rng, shape, "float32")
    pooled = windows_hold_data(shape, options) and onnx_outputs(
        "onnxruntime", "MaxPool", [x], attributes_of(options), 2
    )
    if not pooled:
        return None
    inputs = [random_values(rng, pooled[0].shape, "float32"), pooled[1]]
    outputs = onnx_outputs(peer, "MaxUnpool", [*inputs, np.array(shape)], attributes_of(options))
    return (
        Case("max_unpool", options | {"size": shape[2:]}, inputs, outputs, **fields_for(rng, x))
        if outputs
        else None
    )


def random_case(peer: str, rng: Generator) -> Case | None:
    draw = pick(rng, [sliding] * 12 + [whole, unpool])
    return draw(peer, rng, random_shape(rng, int(rng.integers(1, 4))))


def pads_negatively(case: Case, _: Answer) -> bool:
    return is_same(case.options) and any_axis(case, lambda axis: axis.same_padding < 0)


def is_dense_maximum(case: Case) -> bool:
    """The reference has separate code for a MaxPool whose strides and dilations are all 1."""
    return case.op.startswith("max_pool") and not any_axis(case, lambda axis: max(axis.stride, axis.dilation) > 1)


def misreads_dense_padding(case: Case, _: Answer) -> bool:
    padding = case.options.get("padding", [])
    is_read_right = len(padding) == 4 and padding[1] == padding[2] and not case.options["ceil_mode"]
    return is_dense_maximum(case) and any(padding) and not is_read_right


def misnumbers_dense_maxima(case: Case, ours: Answer) -> bool:
    return is_dense_maximum(case) and "of output 1" in ours.difference


def misplaces_same_lower(case: Case, _: Answer) -> bool:
    is_off = any_axis(case, lambda axis: axis.length % axis.stride != 0 or axis.same_padding % 2 != 0)
    is_strided_maximum = case.op.startswith("max_pool") and not is_dense_maximum(case)
    return is_strided_maximum and case.options.get("auto_pad") == "SAME_LOWER" and is_off


def overhangs(case: Case, least: int) -> bool:
    is_cut = any_axis(case, lambda axis: axis.overhang >= least and not axis.ceil_starts_past_data)
    return bool(case.options.get("ceil_mode")) and is_cut


def splits_overhang(case: Case, _: Answer) -> bool:
    return case.op in ("avg_pool", "lp_pool") and overhangs(case, 2)


def counts_overhang(case: Case, _: Answer) -> bool:
    return bool(case.options.get("count_include_pad")) and overhangs(case, 1)


def pads_for_undilated_kernel(case: Case, _: Answer) -> bool:
    return is_same(case.options) and any_axis(case, lambda axis: axis.extent > axis.kernel)


def applies_ceil_to_valid(case: Case, _: Answer) -> bool:
    return case.options.get("auto_pad") == "VALID" and overhangs(case, 1)


REFERENCE_FAULTS = [
    Fault("SAME padding can be negative", pads_negatively),
    Fault("MaxPool with unit strides numbers its maxima wrongly", misnumbers_dense_maxima),
    Fault("MaxPool with unit strides misreads its padding", misreads_dense_padding),
    Fault("other MaxPools round SAME_LOWER's length down, and pad at the end", misplaces_same_lower),
    Fault("ceil mode's overhang is split over both ends", splits_overhang),
    Fault("count_include_pad counts ceil mode's overhang", counts_overhang),
]
RUNTIME_FAULTS = [
    Fault("SAME padding can be negative", pads_negatively),
    Fault("SAME padding ignores the dilation", pads_for_undilated_kernel),
    Fault("ceil mode applies to VALID", applies_ceil_to_valid),
]


def run(context: Context) -> None:
    for name, peer, faults in [
        ("pool_onnx_reference", "reference", REFERENCE_FAULTS),
        ("pool_onnxruntime", "onnxruntime", RUNTIME_FAULTS),
    ]:
        context.compare(name, answered(context, partial(random_case, peer)), faults, sample_bytes=110_000)
