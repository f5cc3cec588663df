"""Both fine-tuning examples improve their held-out figure, and Python gets our outputs from what they save."""

import re
import subprocess

import torch
from harness import Context
from safetensors.torch import load_file, save_file

from ._folders import downloaded, load

TOLERANCE = 1e-4


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    examples = {
        "finetune_images": ("timm/resnet18.a1_in1k", ["--epochs", "1"], torch.randn(2, 3, 64, 64), 1),
        "finetune_text": ("distilbert/distilgpt2", ["--steps", "20"], torch.randint(50000, (1, 16)), -1),
    }
    for example, (model, flags, x, direction) in examples.items():
        downloaded(model)
        output, inputs, results = (context.folder / part for part in (example, "inputs", "results"))
        command = [str(context.build / "bin" / example), "--output", str(output), *flags]
        last_line = subprocess.run(
            command, capture_output=True, text=True, errors="replace", check=True
        ).stdout.splitlines()[-1]
        before, after = map(float, re.findall(r"\d+\.\d+", last_line))
        context.check(f"{example} improves", direction * (after - before) > 0.05 * before, last_line)

        save_file({"input": x}, inputs)
        context.run_program("pretrained", output / "model", inputs, results, context.folder / "copy")
        theirs = load(output / "model")[1](x).detach().numpy()
        context.check_close(
            f"{example}'s folder in Python", load_file(results)["output"].numpy(), theirs, TOLERANCE
        )
