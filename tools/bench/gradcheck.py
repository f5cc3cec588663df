"""Times check_grad against PyTorch's full gradcheck on one resize, and alone on a million elements."""

import argparse
import sys
import time
from functools import partial
from pathlib import Path

import torch
from processes import BenchError, run_benchmarks
from torch.nn import functional


def pytorch_seconds() -> float:
    upsample = partial(functional.interpolate, scale_factor=(2, 3), mode="bilinear")
    x = torch.randn(2, 10, 10, 10, dtype=torch.float64, requires_grad=True)
    torch.autograd.gradcheck(upsample, (x[:1, :1],))  # The first call loads much of PyTorch.
    start = time.perf_counter()
    torch.autograd.gradcheck(upsample, (x,))
    return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder in which the target check_grad_bench is built")
    try:
        records = run_benchmarks(parser.parse_args().build / "bin" / "check_grad_bench", "check", 0.2)
    except (BenchError, OSError) as error:
        print(f"gradcheck: {error}", file=sys.stderr)
        return 1
    for name, record in records.items():
        if record.get("error_occurred"):
            print(f"gradcheck: {name}: {record['error_message']}", file=sys.stderr)
            return 1
        print(f"check_grad, {name}: {record['seconds']:.4f} s")
    theirs = pytorch_seconds()
    ratio = theirs / records["resize"]["seconds"]
    print(f"PyTorch {torch.__version__} gradcheck, resize: {theirs:.2f} s, {ratio:.0f} times as long")
    return 0


if __name__ == "__main__":
    sys.exit(main())
