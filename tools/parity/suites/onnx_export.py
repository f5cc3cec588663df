"""Our exports against ONNX's checker and onnxruntime. tests/onnx/export_cases.cpp has the functions."""

from pathlib import Path

import onnx
import onnxruntime
from harness import Context, relative_error
from safetensors.numpy import load_file

TOLERANCE = 1e-4


def error_in_onnxruntime(stem: Path) -> float:
    onnx.checker.check_model(f"{stem}.onnx", full_check=True)
    values = load_file(f"{stem}.safetensors")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(f"{stem}.onnx", options)
    outputs = session.run(None, {port.name: values[f"x{i}"] for i, port in enumerate(session.get_inputs())})
    return max(relative_error(theirs, values[f"y{i}"]) for i, theirs in enumerate(outputs))


def run(context: Context) -> None:
    printed = context.run_program("onnx", "export", context.folder, context.seed, context.count)
    agreed, refused, wrong = 0, 0, []
    for name, verdict, reason in (line.split("\t") for line in printed.splitlines()):
        error = float("inf")
        if verdict == "written":
            try:
                error = error_in_onnxruntime(context.folder / name)
                reason = f"differs by {error:.1e} of the largest value"
            except Exception as complaint:
                reason = str(complaint).splitlines()[0]
        if "." not in name:  # The calls of single ops are numbered after a dot.
            context.check(name, error <= TOLERANCE, reason)
        elif error <= TOLERANCE:
            agreed += 1
        elif verdict == "refused":
            refused += 1
        else:
            wrong.append(f"\n         {name}: {reason}")
    summary = f"{agreed} agree, {refused} have no exact form, {len(wrong)} are wrong"
    context.check("ops", agreed > 0 and not wrong, summary + "".join(wrong[:20]))
