"""The node tests of the installed onnx package, and further nodes against onnxruntime."""

import re
import tempfile
import warnings
from collections import Counter
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from harness import Array, Context, relative_error
from onnx.backend.test.case.node import collect_testcases
from onnx.backend.test.case.test_case import TestCase
from onnx.reference import ReferenceEvaluator
from onnxruntime import InferenceSession, set_default_logger_severity
from safetensors.numpy import load_file, save_file

from suites._onnx_calls import Calls, as_array, model_of

# Every test of these ops must pass.
SPATIAL = re.compile("Resize|Upsample|(Global)?(Average|Max|Lp)Pool|MaxUnpool|DepthToSpace|SpaceToDepth")
# The causes that docs/onnx.md gives for refusing a model.
DOCUMENTED = re.compile(r";  op |the type |Scan with the batch axis")
# These hold what NumPy's random numbers give.
RANDOM = re.compile("test_training_dropout(_default)?(_mask)?|test_bernoulli.*")
# Tests whose expected values are at fault. If we fail one, we must agree with the runtime named instead.
FAULTS = [
    (
        "the test counts ceil_mode's overhang as padding; we agree with onnxruntime",
        re.compile("test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"),
        lambda model: InferenceSession(model.SerializeToString()),
    ),
    (
        "the expanded graph rounds to float16 before its logarithm; we agree with ONNX's reference",
        re.compile(r"test_logsoftmax_small_log_probability_float16_.*_expanded.*"),
        ReferenceEvaluator,
    ),
    (
        "a loss near 1e-7 is lost in a float32 sum; we agree with onnxruntime",
        re.compile("test_sce_small_loss_float32_sum(_expanded)?"),
        lambda model: InferenceSession(model.SerializeToString()),
    ),
    (
        "the test expects float32's rounding errors where the result is 0; we agree with NumPy in float64",
        re.compile("test_dft_inverse(_opset19)?"),
        lambda _: SimpleNamespace(run=inverse_dft),
    ),
]


def inverse_dft(_names: None, feeds: dict[str, Array]) -> list[Array]:
    x = feeds["x"].astype(np.float64)
    y = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
    return [np.stack([y.real, y.imag], axis=-1).astype(np.float32)]


def write(case: TestCase, folder: Path) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    for role, values in zip(("input", "output"), case.data_sets[0], strict=True):
        for i, value in enumerate(values):
            if isinstance(value, np.ndarray | np.generic):
                value = onnx.numpy_helper.from_array(np.asarray(value))
            if isinstance(value, onnx.TensorProto):
                onnx.save_tensor(value, data / f"{role}_{i}.pb")


def verdicts(context: Context, cases: list[TestCase]) -> dict[str, tuple[str, str]]:
    """For each test, "passed", "refused" or "failed", and why."""
    folder = Path(tempfile.mkdtemp(dir=context.folder))
    for case in cases:
        write(case, folder / case.name)
    rows = (line.split("\t") for line in context.run_program("onnx", "nodes", folder).splitlines())
    return {name: (verdict, reason) for name, verdict, reason in rows}


def outcome(context: Context, case: TestCase, verdict: str, reason: str) -> str | None:
    """How a test counts, or None if it is a failure."""
    if verdict == "passed":
        return "pass"
    if verdict == "refused" and DOCUMENTED.search(reason) and not is_spatial(case):
        return "are refused at load"
    for fault, names, runtime in FAULTS:
        if names.fullmatch(case.name):
            inputs = case.data_sets[0][0]
            feeds = {port.name: x for port, x in zip(case.model.graph.input, inputs, strict=True)}
            mended = replace(case, data_sets=[(inputs, runtime(case.model).run(None, feeds))])
            if verdicts(context, [mended])[case.name][0] == "passed":
                return f"known ({fault})"
    return None


def is_spatial(case: TestCase) -> bool:
    return all(SPATIAL.fullmatch(node.op_type) for node in case.model.graph.node)


def difference_from_runtime(context: Context, model: onnx.ModelProto, inputs: dict[str, Array]) -> str:
    """Empty if we give onnxruntime's dtypes, its integers, and its floats within 1e-5 of the largest."""
    onnx.save(model, context.folder / "model.onnx")
    save_file(inputs, context.folder / "given.safetensors")
    answers = InferenceSession(context.folder / "model.onnx").run(None, inputs)
    try:
        context.run_program("onnx", "run", context.folder)
    except RuntimeError as error:
        return str(error)
    results = load_file(context.folder / "results.safetensors")
    for port, theirs in zip(model.graph.output, answers, strict=True):
        ours = results[port.name]
        distance = relative_error(ours, theirs)
        if ours.dtype != theirs.dtype or distance > (1e-5 if theirs.dtype.kind == "f" else 0):
            return (
                f"{port.name} is {ours.dtype}{ours.shape} for {theirs.dtype}{theirs.shape}, off by {distance:.1e}"
            )
    return ""


def compare_calls(context: Context) -> None:
    set_default_logger_severity(3)
    calls = list(Calls(context.rng))
    wrong = []
    for opset, nodes, values in calls:
        inputs = {name: as_array(value) for name, value in values.items()}
        if difference := difference_from_runtime(context, model_of(opset, nodes, inputs), inputs):
            wrong.append(f"\n         {nodes}: {difference}")
    context.check("further nodes against onnxruntime", not wrong, f"{len(calls)} calls" + "".join(wrong))


def run(context: Context) -> None:
    compare_calls(context)
    with warnings.catch_warnings(action="ignore"):
        cases = [case for case in collect_testcases(None) if not RANDOM.fullmatch(case.name)]
    found = verdicts(context, cases)
    for title, spatial in (("resize, pooling and depth/space", True), ("all other ops", False)):
        outcomes = {
            case.name: outcome(context, case, *found[case.name]) for case in cases if is_spatial(case) == spatial
        }
        counts = Counter(filter(None, outcomes.values()))
        wrong = [f"\n         {name}: {found[name][1]}" for name, result in outcomes.items() if result is None]
        summary = f"of {len(outcomes)}, " + ", ".join(f"{count} {result}" for result, count in counts.most_common())
        context.check(
            f"{title} in ONNX {onnx.__version__}", counts["pass"] > 0 and not wrong, summary + "".join(wrong)
        )
