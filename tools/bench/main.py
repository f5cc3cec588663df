"""Times tilegrad against PyTorch, libtorch and onnxruntime. Start it with `./run bench`, on an idle machine.

A row is timed only once the peer's results agree with ours. Peers that are not installed are left out.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import chart
import comparisons
import networks
import report
from measure import ROOT, Bench, Figures
from processes import BenchError

PAGE = ROOT / "docs" / "performance.md"
ROWS = networks.ROWS | comparisons.ROWS


def read_workloads() -> dict[str, dict[str, Any]]:
    files = {
        "ops": Path(os.environ.get("TILEGRAD_WORKLOADS", ROOT / "benchmarks" / "workloads.json")),
        "awkward ops": ROOT / "benchmarks" / "workloads_awkward.json",
    }
    return {
        f"{group}/{entry['name']}": entry for group, path in files.items() for entry in json.loads(path.read_text())
    }


def parse_arguments(names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, epilog=f"rows: {', '.join(names)}")
    parser.add_argument(
        "--only", metavar="REGEX", default="", help="run only the rows whose names match, as in 'step|max'"
    )
    parser.add_argument(
        "--seconds", type=float, default=0.15, help="the length of one timing of an op (default: %(default)s)"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="how often each timing is repeated (default: %(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the seed of the sweep's random calls (default: %(default)s)"
    )
    parser.add_argument(
        "--no-peers", action="store_true", help="time tilegrad alone, without PyTorch and onnxruntime"
    )
    parser.add_argument(
        "--write",
        nargs="?",
        type=Path,
        const=PAGE,
        metavar="PAGE",
        help="put the tables and a chart into a page (default: docs/performance.md)",
    )
    arguments = parser.parse_args()
    try:
        arguments.names = [name for name in names if re.search(arguments.only, name)]
    except re.error as error:
        parser.error(f"--only {arguments.only!r} is not a regular expression: {error}")
    if not arguments.names:
        parser.error(f"--only {arguments.only!r} matches no row; --help lists them")
    if not 0 < arguments.seconds < 3600 or arguments.rounds < 1:
        parser.error("--seconds must be above 0 and below 3600, and --rounds 1 or more")
    if arguments.write == PAGE and (arguments.names != names or arguments.no_peers):
        parser.error("docs/performance.md takes a full run; give --write another page for a part")
    if arguments.write and not arguments.write.parent.is_dir():
        parser.error(f"there is no folder {arguments.write.parent} to write to")
    if "TILEGRAD_BUILD" not in os.environ:
        parser.error("set TILEGRAD_BUILD to the folder in which the target bench_programs is built")
    return arguments


def run(bench: Bench, workloads: dict[str, dict[str, Any]], arguments: argparse.Namespace) -> None:
    groups: dict[str, dict[str, Figures]] = {}
    rows = []
    for number, name in enumerate(arguments.names, 1):
        print(f"[{number}/{len(arguments.names)}] {name}", file=sys.stderr)
        if name in workloads:
            group, own_name = name.split("/", 1)
            groups.setdefault(group, {})[own_name] = bench.workload(workloads[name])
        elif name.startswith("workers/") and bench.workers < 2:
            print("left out, as there is only one core", file=sys.stderr)
        else:
            rows += ROWS[name](bench, name.split("/")[-1])
    rows = networks.mean_rows(rows) + rows
    rows += [row for group, ops in groups.items() for row in comparisons.workload_rows(group, ops)]
    blocks = report.blocks(bench.describe(), rows, groups.get("ops", {}) | groups.get("awkward ops", {}))
    for title, text in blocks.items():
        print(f"\n{title}\n\n{text}")
    if arguments.write:
        report.write_page(arguments.write, blocks, chart.draw(rows))


def main() -> int:
    try:
        workloads = read_workloads()
        arguments = parse_arguments([*networks.ROWS, *workloads, *comparisons.ROWS])
        with tempfile.TemporaryDirectory(prefix="tilegrad-bench-") as folder:
            build = Path(os.environ["TILEGRAD_BUILD"]).resolve()
            bench = Bench(
                build, Path(folder), arguments.seconds, arguments.rounds, not arguments.no_peers, arguments.seed
            )
            run(bench, workloads, arguments)
    except (BenchError, OSError) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
