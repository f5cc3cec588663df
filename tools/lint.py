"""Checks the tree's form: clang-format, the folders' one-way includes, ruff, mypy and clang-tidy."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TILEGRAD_BUILD", ROOT / "build" / "release"))
# A folder may include itself and those before it.
LAYERS = ["framework", "autograd", "ops", "optim", "nn", "io"]


def sources(*patterns: str) -> list[Path]:
    folders = ["src", "tests", "examples", "benchmarks", "tools"]
    return sorted(path for folder in folders for pattern in patterns for path in (ROOT / folder).rglob(pattern))


def llvm_tool(name: str) -> str:
    return shutil.which(f"{name}-19") or name


def passes(*command: str | Path) -> bool:
    result = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        print(result.stdout, flush=True)
    return result.returncode == 0


def check_format() -> bool:
    return passes(llvm_tool("clang-format"), "--dry-run", "--Werror", *sources("*.cpp", "*.hpp"))


def check_layers() -> bool:
    faults = []
    for position, layer in enumerate(LAYERS):
        for path in (ROOT / "src" / "tilegrad" / layer).rglob("*.?pp"):
            for included in re.findall(r'#include ["<]tilegrad/([^/">]+)', path.read_text()):
                if included not in LAYERS[: position + 1]:
                    faults.append(f"{path.relative_to(ROOT)}: {layer}/ may not include tilegrad/{included}")
    print(*faults, sep="\n", end="\n" if faults else "")
    return not faults


def check_python() -> bool:
    # Each program is checked by itself, since several have a main.py.
    programs = [path for path in (ROOT / "tools").iterdir() if path.suffix == ".py" or any(path.glob("*.py"))]
    results = [passes("ruff", "check"), passes("ruff", "format", "--check")]
    return all(results + [passes("mypy", program) for program in programs])


def check_tidy() -> bool:
    # A kernel file has the same text at every SIMD level, so it is read once, at the baseline.
    own = {str(path) for path in sources("*.cpp")}
    commands = json.loads((BUILD / "compile_commands.json").read_text())
    commands = [entry for entry in commands if entry["file"] in own and "TILEGRAD_SIMD_AVX" not in entry["command"]]
    database = BUILD / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(commands))
    files = sorted({entry["file"] for entry in commands})
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return all(
            list(pool.map(lambda file: passes(llvm_tool("clang-tidy"), "--quiet", "-p", database, file), files))
        )


def main() -> int:
    checks = {"format": check_format, "layers": check_layers, "python": check_python, "tidy": check_tidy}
    chosen = sys.argv[1:] or list(checks)
    if not set(chosen) <= set(checks):
        print(f"usage: ./run lint [{' '.join(checks)}]", file=sys.stderr)
        return 2
    failed = False
    for name in chosen:
        clean = checks[name]()
        print(f"lint {name}: {'clean' if clean else 'FAILED'}", flush=True)
        failed |= not clean
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
