"""onnxruntime's side of the benchmark: each workload's forward, channels-first. It runs in a PeerProcess."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from peer_timing import difference, seconds_per_call
from safetensors.numpy import load_file

OPSET = 19


def version() -> str:
    return str(onnxruntime.__version__)


def node(op: str, inputs: list[str], output: str = "y", **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(op, inputs, [output], **attributes)


def constant(name: str, values: list[Any], dtype: type = np.int64) -> onnx.NodeProto:
    return node("Constant", [], name, value=numpy_helper.from_array(np.array(values, dtype)))


def per_axis(value: Any, shape: list[int]) -> list[Any]:
    return value if isinstance(value, list) else [value] * (len(shape) - 2)


def resize_nodes(args: dict[str, Any], shape: list[int]) -> list[onnx.NodeProto]:
    mode = next((mode for mode in ("linear", "cubic") if args.get("mode", "").endswith(mode)), "nearest")
    smooth = "align_corners" if args.get("align_corners") else "half_pixel"
    attributes: dict[str, Any] = {
        "mode": mode,
        "nearest_mode": "floor",
        "coordinate_transformation_mode": "asymmetric" if mode == "nearest" else smooth,
        "cubic_coeff_a": -0.5 if args.get("antialias") else -0.75,
        "antialias": int(args.get("antialias", False)),
        "exclude_outside": int(args.get("antialias", False)),
    }
    if "size" in args:
        sizes = constant("sizes", shape[:2] + per_axis(args["size"], shape))
        return [sizes, node("Resize", ["x", "", "", "sizes"], **attributes)]
    scales = constant("scales", [1, 1, *per_axis(args["scale_factor"], shape)], np.float32)
    return [scales, node("Resize", ["x", "", "scales"], **attributes)]


def unshuffle_nodes(factor: int, shape: list[int]) -> list[onnx.NodeProto]:
    """SpaceToDepth has the other order of channels."""
    batch, channels, height, width = shape
    return [
        constant("split", [batch, channels, height // factor, factor, width // factor, factor]),
        constant("joined", [batch, -1, height // factor, width // factor]),
        node("Reshape", ["x", "split"], "blocks"),
        node("Transpose", ["blocks"], "moved", perm=[0, 1, 3, 5, 2, 4]),
        node("Reshape", ["moved", "joined"]),
    ]


def can_run(workload: dict[str, Any]) -> bool:
    """Of the adaptive pools, ONNX has only the global one."""
    op = workload["op"]
    return not op.startswith("adaptive") or ("avg" in op and workload["args"]["output_size"] == 1)


def nodes_of(workload: dict[str, Any]) -> list[onnx.NodeProto]:
    op, args, shape = workload["op"], workload["args"], workload["shape"]
    if op == "interpolate":
        return resize_nodes(args, shape)
    if op == "pixel_shuffle":
        return [node("DepthToSpace", ["x"], blocksize=args["upscale_factor"], mode="CRD")]
    if op == "pixel_unshuffle":
        return unshuffle_nodes(args["downscale_factor"], shape)
    if op.startswith("adaptive"):
        return [node("GlobalAveragePool", ["x"])]
    window: dict[str, Any] = {
        "kernel_shape": per_axis(args["kernel_size"], shape),
        "strides": per_axis(args.get("stride", args["kernel_size"]), shape),
        "pads": 2 * per_axis(args.get("padding", 0), shape),
        "ceil_mode": int(args.get("ceil_mode", False)),
    }
    if op.startswith("max_pool"):
        return [node("MaxPool", ["x"], dilations=per_axis(args.get("dilation", 1), shape), **window)]
    return [node("AveragePool", ["x"], count_include_pad=int(args.get("count_include_pad", True)), **window)]


def session_for(workload: dict[str, Any]) -> onnxruntime.InferenceSession:
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, workload["shape"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes_of(workload), workload["name"], [x], [y])
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def time_workload(workload: dict[str, Any], seconds: float) -> float:
    session = session_for(workload)
    x = np.random.default_rng(0).random(workload["shape"], np.float32)
    # With both ends bound to buffers, a run allocates and copies nothing.
    y = onnxruntime.OrtValue.ortvalue_from_numpy(session.run(None, {"x": x})[0])
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_ortvalue_output("y", y)
    return seconds_per_call(lambda: session.run_with_iobinding(binding), seconds)


def workload_difference(workload: dict[str, Any], answers: Path) -> float:
    ours = load_file(answers)
    return difference(ours["channels-first.y"], session_for(workload).run(None, {"x": ours["x"]})[0])
