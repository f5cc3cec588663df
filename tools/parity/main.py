"""Compares tilegrad with PyTorch, ONNX, onnxruntime and Paddle. Start it with `./run parity`.

To add a suite, write suites/NAME.py with a function `run(context)`; suites/basics.py is a short one. Modules whose
names start with `_` are helpers. Draw all random numbers from `context.rng`. A suite compares in one of two ways.

Single calls
    Build `context.count` Cases (harness.py), each a call with the peer's answer, and pass them to
    `context.compare`, with a Fault for each way in which the peer is known to be wrong. In
    tests/parity/calls/FAMILY.cpp, map the op's name and JSON options to our call; basics.cpp there shows how.
    `--write-samples` keeps some of the cases in tests/parity/samples, which `./run test` replays without Python.

Anything else
    tests/parity/programs/NAME.cpp is built as a program. Start it with `context.run_program("NAME", ...)`, exchange
    files through `context.folder`, and give the verdicts to `context.check` or `context.check_close`.
"""

import argparse
import importlib
import os
import sys
import tempfile
import traceback
from pathlib import Path

from harness import Context

SUITES = sorted(path.stem for path in (Path(__file__).parent / "suites").glob("[!_]*.py"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run parity", description=__doc__.splitlines()[0])
    parser.add_argument("--suite", nargs="+", action="extend", choices=SUITES, help="default: all")
    parser.add_argument("--seed", type=int, default=0, help="of the random calls (default: %(default)s)")
    parser.add_argument(
        "--count", type=int, default=2000, help="random calls per comparison (default: %(default)s)"
    )
    parser.add_argument("--write-samples", action="store_true", help="rewrite the answers in tests/parity/samples")
    arguments = parser.parse_args()
    if arguments.seed < 0 or arguments.count < 1:
        parser.error("the seed must be 0 or more, and the count 1 or more")
    if "TILEGRAD_BUILD" not in os.environ:
        parser.error("set TILEGRAD_BUILD to the folder in which the target parity_programs is built")
    return arguments


def passes(suite: str, arguments: argparse.Namespace) -> bool:
    print(f"{suite}:", flush=True)
    with tempfile.TemporaryDirectory(prefix="tilegrad-parity-") as folder:
        build = Path(os.environ["TILEGRAD_BUILD"]).resolve()
        context = Context(build, Path(folder), arguments.seed, arguments.count, arguments.write_samples)
        try:
            importlib.import_module(f"suites.{suite}").run(context)
        except Exception:
            context.check("the suite ran to its end", False, traceback.format_exc())
        return bool(context.verdicts) and all(context.verdicts)


def main() -> int:
    arguments = parse_arguments()
    suites = arguments.suite or SUITES
    failed = [suite for suite in suites if not passes(suite, arguments)]
    print(f"{len(suites) - len(failed)} of {len(suites)} suites agree with their peers (seed {arguments.seed})")
    if failed:
        print(f"failed: {' '.join(failed)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
