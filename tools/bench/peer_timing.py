"""What the peers share: the stopwatch, and the measure of agreement."""

import time
from collections.abc import Callable

import numpy as np

SLOW_WARM_UP_SECONDS = 0.5


def seconds_per_call(function: Callable[[], object], seconds: float) -> float:
    """The mean over at least `seconds`, as Google Benchmark takes it."""
    start = time.perf_counter()
    function()
    function()  # An optimizer makes its state in the first step, so the second still touches new memory.
    if time.perf_counter() - start < SLOW_WARM_UP_SECONDS:
        function()
    calls, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or calls == 0:
        function()
        calls += 1
    return elapsed / calls


def difference(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference over the largest of `theirs`: infinite for another shape or a NaN."""
    if ours.shape != theirs.shape:
        return np.inf
    return float(np.nan_to_num(np.abs(ours - theirs).max() / np.abs(theirs).max(), nan=np.inf))
