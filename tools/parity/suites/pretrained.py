"""Published folders load with Python's outputs and gradients, and the folders that we save load in Python."""

import shutil
from pathlib import Path

import timm
import torch
import transformers
from harness import ROOT, Context
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torchvision.transforms.v2 import functional

from ._folders import downloaded, load

IMAGE_MODELS = [
    "timm/resnet50.a1_in1k",
    "timm/resnet18.a1_in1k",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
]
TEXT_MODELS = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
# With random weights, one of each family of timm.
TIMM_FAMILIES = {
    "resnet34": 64,
    "mobilenetv2_140": 64,
    "convnext_tiny": 64,
    "vit_small_patch32_224": 224,
    "vit_small_patch14_dinov2": 518,
}
TEXT = "The gradient of a sum is one everywhere, so the backward pass of a café's bill is short."
OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 5e-4
SAMPLES = ROOT / "tests" / "models" / "files"


def photos(size: int) -> Tensor:
    files = [ROOT / "examples/photos" / name for name in ("train/chelsea.png", "test/coffee.png")]
    images = [functional.pil_to_tensor(Image.open(file).convert("RGB").resize((size, size))) for file in files]
    return torch.stack(images) / 127.5 - 1


def gradient_error(ours: nn.Module, theirs: nn.Module) -> float:
    """Of the worst tensor. One that is 0 but for rounding, as a key's bias is, is measured against the others."""
    gradients = {name: x.grad for name, x in theirs.named_parameters() if x.grad is not None}
    floor = 1e-3 * max(float(x.abs().max()) for x in gradients.values())
    own = dict(ours.named_parameters())
    return max(
        float((own[name].detach() - x).abs().max()) / max(float(x.abs().max()), floor)
        for name, x in gradients.items()
    )


def compare(context: Context, name: str, location: str | Path, folder: Path, x: Tensor) -> None:
    inputs, results, copy = (context.folder / part for part in ("inputs", "results", "copy"))

    def ours(tensors: dict[str, Tensor], *classes: int) -> Tensor:
        shutil.rmtree(copy, ignore_errors=True)
        save_file(tensors, inputs)
        context.run_program("pretrained", location, inputs, results, copy, *classes)
        return load_file(results)["output"]

    model, function = load(folder)
    theirs = function(x).detach()
    context.check_close(f"{name}, output", ours({"input": x}).numpy(), theirs.numpy(), OUTPUT_TOLERANCE)
    context.check(f"{name}, saved again", torch.equal(load(copy / "model")[1](x), theirs))
    if x.is_floating_point():
        output = ours({"input": x}, 7).numpy()
        with_head = load(copy / "model")[1](x).detach().numpy()
        context.check_close(f"{name}, saved with a new head", output, with_head, OUTPUT_TOLERANCE)
    # In float32, a ReLU within rounding of 0 is open on one side and shut on the other.
    if any(isinstance(layer, nn.ReLU | nn.ReLU6) for layer in model.modules()):
        model.double()
        x = x.double()
    weights = torch.from_numpy(context.rng.standard_normal(theirs.shape)).float()
    (function(x) * weights).sum().backward()
    ours({"input": x, "weights": weights})
    error = gradient_error(load(copy / "gradients")[0], model)
    detail = f"differ by {error:.1e} (limit {GRADIENT_TOLERANCE:.0e})"
    context.check(f"{name}, gradients", error <= GRADIENT_TOLERANCE, detail)


def randomized(model: nn.Module) -> nn.Module:
    """Scales that start near 0, and norms that start as nothing, would hide what comes before them."""
    for name, x in model.state_dict().items():
        if x.ndim == 1 and x.is_floating_point():
            x.copy_(torch.rand(x.shape) * 0.5 + (-0.25 if name.endswith(("bias", "mean")) else 0.5))
    return model


def write_samples() -> None:
    """Tiny folders with their answers, which `./run test` loads without Python."""
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.3}
    images = sizes | {"image_size": 8, "patch_size": 4}
    llama = sizes | {"vocab_size": 12, "intermediate_size": 12, "num_key_value_heads": 1}
    tokens = torch.randint(12, (2, 7))
    models = {
        "gpt2": (
            transformers.GPT2LMHeadModel(
                transformers.GPT2Config(vocab_size=300, n_positions=24, bos_token_id=0, eos_token_id=0, **sizes)
            ),
            tokens,
        ),
        "llama": (transformers.LlamaForCausalLM(transformers.LlamaConfig(**llama)).bfloat16(), tokens),
        "vit": (
            transformers.ViTForImageClassification(
                transformers.ViTConfig(intermediate_size=32, num_labels=3, **images)
            ),
            photos(8),
        ),
        "dinov2": (transformers.Dinov2Model(transformers.Dinov2Config(**images)), photos(12)),
    }
    for name, (model, x) in models.items():
        folder = SAMPLES / name
        shutil.rmtree(folder, ignore_errors=True)
        randomized(model).save_pretrained(folder, max_shard_size="1KB" if name == "llama" else "1GB")
        save_file({"input": x, "output": load(folder)[1](x).detach().contiguous()}, folder / "answers.safetensors")
    save_file(
        {
            "input": tokens[:1],
            "output": load(SAMPLES / "gpt2")[0].generate(tokens[:1], max_new_tokens=12, do_sample=False),
        },
        SAMPLES / "gpt2" / "greedy.safetensors",
    )


def run(context: Context) -> None:
    torch.manual_seed(context.seed)
    for name in IMAGE_MODELS:
        compare(context, name, name, downloaded(name), photos(224))
    for name in TEXT_MODELS:
        folder = downloaded(name)
        compare(
            context,
            name,
            name,
            folder,
            transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt").input_ids,
        )
    for name, size in TIMM_FAMILIES.items():
        folder = context.folder / name
        timm.models.save_for_hf(randomized(timm.create_model(name)), folder, safe_serialization=True)
        compare(context, f"timm's {name}", folder, folder, photos(size)[:1])
    if context.write_samples:
        write_samples()
