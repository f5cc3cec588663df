"""TensorBoard reads our event files, and drops what a resumed run has replaced."""

from harness import Context
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def run(context: Context) -> None:
    context.run_program("write_events", context.folder)
    scalars = EventAccumulator(str(context.folder)).Reload().Scalars("train/größe")
    expected = [(step, step if step <= 200 else -step) for step in range(1, 251)]
    read = [(scalar.step, scalar.value) for scalar in scalars]
    context.check("scalars of a resumed run", read == expected, f"{len(read)} read, {len(expected)} expected")
