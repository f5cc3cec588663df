"""Checks the format, the folders' one-way includes, the API reference, the Python tools and clang-tidy's rules."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TILEGRAD_BUILD", ROOT / "build" / "release"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tilegrad" / "tidy"
# A folder may include itself and those before it.
LAYERS = ["framework", "backends", "autograd", "ops", "program", "optim", "nn", "io"]
# Each of these may include itself and every layer, and nothing else may include it.
COMPONENTS = ["models", "onnx", "mpi", "tokenizer"]
# The others reach a back end only by submitting calls. The checker tries kernels on the CPU's tiles.
SEE_BACKENDS = ("backends/", "autograd/checker/")
VECTOR_LEVEL_TEST = r"#\s*(if|elif).*(TILEGRAD_SIMD|__AVX|__SSE|__FMA|__ARM_NEON|__x86_64__|__aarch64__)"


def sources(*patterns: str) -> list[Path]:
    folders = [*LAYERS, *COMPONENTS, "include", "tests", "examples", "benchmarks", "tools"]
    return sorted(path for folder in folders for pattern in patterns for path in (ROOT / folder).rglob(pattern))


def llvm_tool(name: str) -> str:
    return shutil.which(f"{name}-22") or name


def passes(*command: str | Path) -> bool:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode == 0


def check_format() -> bool:
    return passes(llvm_tool("clang-format"), "--dry-run", "--Werror", *sources("*.cpp", "*.hpp"))


def backend_faults(path: Path) -> list[str]:
    text = path.read_text()
    reasons = {
        "it includes a back end": re.search(r"#\s*include.*(tilegrad/backends/|xsimd|intrin\.h|arm_neon)", text),
        "it depends on the vector level": re.search(VECTOR_LEVEL_TEST, text) or ".simd." in path.name,
    }
    return [f"{path.relative_to(ROOT)}: {reason}; submit a call instead" for reason in reasons if reasons[reason]]


def check_layers() -> bool:
    allowed = {layer: LAYERS[: position + 1] for position, layer in enumerate(LAYERS)}
    allowed |= {component: [*LAYERS, component, f"{component}.hpp"] for component in COMPONENTS}
    allowed["models"] = ["models", "tilegrad.hpp"]  # Users copy these files, so they have only the public API.
    faults = []
    for path in sorted(path for folder in [*allowed, "include"] for path in (ROOT / folder).rglob("*.?pp")):
        # A header in include/ belongs to the component of its name, or else stands on top of the layers.
        part = path.relative_to(ROOT).parts[0]
        part = path.stem if part == "include" else part
        for included in re.findall(r'#\s*include\s*(?:"|<(?=tilegrad/))([^">]+)', path.read_text()):
            if not included.startswith("tilegrad/") or ".." in included:
                faults.append(f"{path.relative_to(ROOT)}: include {included} as tilegrad/FOLDER/NAME.hpp")
            elif included.split("/")[1] not in allowed.get(part, LAYERS):
                faults.append(f"{path.relative_to(ROOT)}: {part} may not include {included}")
        if not path.relative_to(ROOT).as_posix().startswith(SEE_BACKENDS):
            faults += backend_faults(path)
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults


def check_reference() -> bool:
    return passes(sys.executable, ROOT / "tools" / "reference.py", "--check")


def check_python() -> bool:
    # Each program is checked by itself, since several have a main.py.
    programs = [path for path in (ROOT / "tools").iterdir() if path.suffix == ".py" or any(path.glob("*.py"))]
    results = [passes("ruff", "check"), passes("ruff", "format", "--check")]
    return all(results + [passes("mypy", program) for program in programs])


def fingerprint(entry: dict[str, str], tidy_version: str) -> str:
    """Changes with whatever clang-tidy's verdict on a file depends on, the system's headers aside."""
    words = shlex.split(entry["command"])
    scan = [*words[: words.index("-o")], "-MM", entry["file"]]
    rule = subprocess.run(scan, cwd=entry["directory"], capture_output=True, text=True, check=True).stdout
    inputs = [Path(entry["directory"], word) for word in shlex.split(rule.replace("\\\n", ""))[1:]]
    digest = hashlib.sha256((tidy_version + entry["command"].replace(str(ROOT), "")).encode())
    for path in [ROOT / ".clang-tidy", *inputs]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def compile_commands(only: list[Path]) -> dict[str, dict[str, str]]:
    """By file. Unless sources are named, a unity file stands for its own, so that headers are read once."""
    own = {str(path) for path in only or [*sources("*.cpp"), BUILD / "formulas.simd.cpp"]}
    commands = {}
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        file = entry["file"]
        is_joined = Path(file).is_relative_to(BUILD / "unity")
        parts = re.findall(r'#include "(.+)"', Path(file).read_text()) if is_joined else [file]
        parts = [part for part in parts if part in own]
        # A kernel file has the same text at every SIMD level, so it is read once, at the baseline.
        if parts and "TILEGRAD_SIMD_AVX" not in entry["command"]:
            for part in parts if only else [file]:
                commands[part] = entry | {"file": part, "command": entry["command"].replace(file, part)}
    return commands


def implicit_includes(entry: dict[str, str]) -> list[str]:
    """Flags for folders that GCC searches unasked: its own, which has omp.h, and that of its conda environment."""
    compiler = Path(shlex.split(entry["command"])[0])
    own = subprocess.run([compiler, "-print-file-name=include"], capture_output=True, text=True, check=True).stdout
    flags = [f"-idirafter{own.strip()}"]
    if (compiler.parent.parent / "conda-meta").is_dir():
        flags.append(f"-isystem{compiler.parent.parent / 'include'}")
    return [f"--extra-arg={flag}" for flag in flags]


def check_tidy(only: list[Path]) -> bool:
    entries = compile_commands(only)
    database = BUILD / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(entries.values())))
    tidy = llvm_tool("clang-tidy")
    version = subprocess.run([tidy, "--version"], capture_output=True, text=True, check=True).stdout
    CACHE.mkdir(parents=True, exist_ok=True)

    def is_clean(file: str) -> bool:
        stamp = CACHE / fingerprint(entries[file], version)
        if not stamp.exists() and passes(tidy, "--quiet", "-p", database, *implicit_includes(entries[file]), file):
            stamp.touch()
        return stamp.exists()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(list(pool.map(is_clean, sorted(entries))))


def main() -> int:
    files = [Path(word).resolve() for word in sys.argv[1:] if word.endswith(".cpp")]
    checks = {
        "format": check_format,
        "layers": check_layers,
        "reference": check_reference,
        "python": check_python,
        "tidy": lambda: check_tidy(files),
    }
    chosen = [word for word in sys.argv[1:] if not word.endswith(".cpp")] or list(checks)
    if not set(chosen) <= set(checks):
        print(f"usage: ./run lint [{' '.join(checks)}] [FILE.cpp ... for tidy]", file=sys.stderr)
        return 2
    failed = False
    for name in chosen:
        clean = checks[name]()
        print(f"lint {name}: {'clean' if clean else 'FAILED'}", flush=True)
        failed |= not clean
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
