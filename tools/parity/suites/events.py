"""Both of TensorBoard's loaders read our event files, and show nothing past the step that a run resumed after."""

import time
from pathlib import Path

from harness import Context
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.context import RequestContext
from tensorboard.data.server_ingester import SubprocessServerDataIngester, get_server_binary
from tensorboard.util.grpc_util import ChannelCredsType

Curves = dict[str, list[tuple[int, float]]]
EXPECTED: Curves = {
    "train/größe": [(step, step if step <= 200 else -step) for step in range(1, 251)],
    "test": [(100, 100), (200, 200)],
}


def by_python_loader(folder: Path) -> Curves:
    events = EventAccumulator(str(folder)).Reload()
    return {tag: [(point.step, point.value) for point in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def by_default_loader(folder: Path) -> Curves:
    """It is a server of its own, which ends with this function and may answer before it has read everything."""
    server = SubprocessServerDataIngester(
        get_server_binary(), str(folder), reload_interval=0, channel_creds_type=ChannelCredsType.LOCAL
    )
    server.start()
    for _ in range(100):
        runs = server.data_provider.read_scalars(
            RequestContext(), experiment_id="", plugin_name="scalars", downsample=1000
        )
        curves = {tag: [(point.step, point.value) for point in points] for tag, points in runs.get(".", {}).items()}
        if curves.get("train/größe") == EXPECTED["train/größe"]:
            break
        time.sleep(0.1)
    return curves


def run(context: Context) -> None:
    context.run_program("write_events", context.folder)
    for name, read in (("Python", by_python_loader), ("default", by_default_loader)):
        curves = read(context.folder)
        lengths = ", ".join(f"{len(points)} of {tag}" for tag, points in curves.items())
        context.check(f"scalars of a resumed run, in the {name} loader", curves == EXPECTED, lengths)
