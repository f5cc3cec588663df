"""What suites are written with. tests/parity/cases.hpp reads the files of cases that this module writes."""

import json
import subprocess
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

Array: TypeAlias = np.ndarray
ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests" / "parity" / "samples"
DIFFERENCES_SHOWN = 5


@dataclass
class Case:
    """One call, and the peer's answer. Values agree if |ours - theirs| <= atol + rtol * |theirs|."""

    op: str
    options: dict[str, Any]
    inputs: Sequence[Array]
    outputs: Sequence[Array] = ()  # Dtypes and shapes must agree too.
    dy: Array | None = None  # The upstream gradient of the first output.
    grads: Sequence[Array | None] = ()  # By input; None where the peer has none.
    refused: bool = False  # The peer rejects the call, so we must.
    channels_last: bool = False  # The layout that our inputs get.
    rtol: float = 1e-5
    atol: float = 1e-5

    def __str__(self) -> str:
        inputs = ", ".join(f"{x.dtype}{list(x.shape)}" for x in self.inputs)
        return f"{self.op}({inputs}) {to_json(self.options)}{' channels-last' * self.channels_last}"


@dataclass
class Answer:
    """What tilegrad made of a case."""

    outputs: list[Array]
    grads: list[Array | None]
    error: str  # The message of the tilegrad::Error, if it threw one.
    difference: str  # Empty if it agrees with the peer.


@dataclass
class Fault:
    """A way in which a peer is wrong. It excuses a case that differs, so make `explains` as narrow as you can."""

    name: str
    explains: Callable[[Case, Answer], bool]


def to_json(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"), allow_nan=False, default=lambda numbers: numbers.tolist())


def tensors_of(case: Case) -> dict[str, Array]:
    lists = {"x": case.inputs, "y": case.outputs, "dy": [case.dy], "dx": case.grads}
    return {f"{role}{i}": x for role, arrays in lists.items() for i, x in enumerate(arrays) if x is not None}


def record_of(case: Case) -> dict[str, Any]:
    return {key: getattr(case, key) for key in ("op", "options", "refused", "channels_last", "rtol", "atol")}


def write_cases(path: Path, cases: Sequence[Case]) -> None:
    tensors = {
        f"{number}.{name}": np.array(x, order="C")
        for number, case in enumerate(cases)
        for name, x in tensors_of(case).items()
    }
    save_file(tensors, path, {"cases": to_json([record_of(case) for case in cases])})


def read_answers(path: Path, cases: Sequence[Case]) -> list[Answer]:
    with safe_open(path, "numpy") as file:
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        records = json.loads(file.metadata()["answers"])
    return [
        Answer(
            [tensors[f"{number}.y{i}"] for i in range(record["outputs"])],
            [tensors.get(f"{number}.dx{i}") for i in range(len(case.inputs))],
            record["error"],
            record["difference"],
        )
        for number, (case, record) in enumerate(zip(cases, records, strict=True))
    ]


def choose_sample(cases: Sequence[Case], budget: int) -> list[Case]:
    """The first small cases that fit in `budget` bytes of file."""
    header_bytes_per_tensor = 80
    chosen, left = [], budget
    for case in cases:
        size = len(to_json(record_of(case)))
        size += sum(x.nbytes + header_bytes_per_tensor for x in tensors_of(case).values())
        if size <= min(left, budget // 25):
            chosen.append(case)
            left -= size
    return chosen


def torch_case(
    rng: np.random.Generator,
    op: str,
    options: dict[str, Any],
    inputs: Sequence[Array],
    function: Callable[..., Any],
    **fields: Any,
) -> Case:
    """The case that PyTorch's `function(*inputs)` answers, with gradients for a random upstream one."""
    import torch

    tensors = [torch.tensor(np.array(x, order="C"), requires_grad=x.dtype.kind == "f") for x in inputs]
    result = function(*tensors)
    outputs = [result] if isinstance(result, torch.Tensor) else list(result)
    case = Case(op, options, inputs, [y.detach().numpy() for y in outputs], **fields)
    if outputs[0].requires_grad:
        case.dy = np.asarray(rng.standard_normal(tuple(outputs[0].shape))).astype(case.outputs[0].dtype)
        outputs[0].backward(torch.tensor(case.dy))
        case.grads = [None if x.grad is None else x.grad.numpy() for x in tensors]
    return case


@dataclass
class Context:
    """What a suite is given."""

    build: Path
    folder: Path  # For scratch files; removed after the suite.
    seed: int
    count: int
    write_samples: bool
    verdicts: list[bool] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.rng = np.random.default_rng(self.seed)

    def check(self, name: str, passed: bool, detail: str = "") -> None:
        """Records and prints a verdict."""
        self.verdicts.append(bool(passed))
        print(f"  {'ok  ' if passed else 'FAIL'} {name}{': ' if detail else ''}{detail}", flush=True)

    def check_close(self, name: str, ours: Array, theirs: Array, tolerance: float) -> None:
        """Checks that two arrays differ by at most `tolerance` times the largest of `theirs`."""
        error = relative_error(ours, theirs)
        self.check(name, error <= tolerance, f"differs by {error:.1e} of the largest value (limit {tolerance:.0e})")

    def run_program(self, name: str, *arguments: object) -> str:
        """Runs the program of tests/parity/programs/NAME.cpp, and returns what it printed."""
        command = [str(part) for part in (self.build / "tests" / "parity" / name, *arguments)]
        result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if result.returncode != 0:
            raise RuntimeError(f"{name} ended with status {result.returncode}:\n{result.stderr[-1000:]}")
        return result.stdout

    def answers(self, cases: Sequence[Case]) -> list[Answer]:
        """Runs the cases in tilegrad."""
        questions, answers = self.folder / "cases.safetensors", self.folder / "answers.safetensors"
        write_cases(questions, cases)
        self.run_program("driver", questions, answers)
        return read_answers(answers, cases)

    def compare(
        self, name: str, cases: Iterable[Case], faults: Sequence[Fault] = (), sample_bytes: int = 100_000
    ) -> None:
        """Checks that each case agrees or is explained by a fault. `name` also names the file of samples."""
        cases = list(cases)
        agreed, differences = [], []
        excused: Counter[str] = Counter()
        for number, (case, answer) in enumerate(zip(cases, self.answers(cases), strict=True)):
            if not answer.difference:
                agreed.append(case)
            elif fault := next((fault for fault in faults if fault.explains(case, answer)), None):
                excused[fault.name] += 1
            else:
                differences.append(f"case {number}, {case}: {answer.difference}")

        with_gradients = sum(case.dy is not None for case in agreed)
        lines = [f"{len(agreed)} of {len(cases)} calls agree, {with_gradients} with gradients"]
        lines += [f"{count} known: {fault_name}" for fault_name, count in excused.items()]
        lines += [f"{len(differences)} differ:", *differences[:DIFFERENCES_SHOWN]] if differences else []
        passed = bool(agreed) and not differences
        self.check(name, passed, "\n         ".join(lines))
        if self.write_samples and passed and sample_bytes > 0:
            write_cases(SAMPLES / f"{name}.safetensors", choose_sample(agreed, sample_bytes))


def relative_error(ours: Array, theirs: Array) -> float:
    """The largest difference over the largest of `theirs`. It is infinite for other shapes and for NaN."""
    if np.shape(ours) != np.shape(theirs):
        return np.inf
    difference = np.abs(np.asarray(ours, np.float64) - theirs).max(initial=0)
    largest = np.abs(np.asarray(theirs, np.float64)).max(initial=np.finfo(np.float64).tiny)
    return float(difference / largest) if np.isfinite(difference) else np.inf
