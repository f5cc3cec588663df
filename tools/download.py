"""Downloads a model into the Hugging Face cache, where tilegrad finds it by name. Start with `./run download`."""

import argparse
import sys

from huggingface_hub import snapshot_download

# The config, the weights and the tokenizer, without the copies for other frameworks.
WANTED = ["*.json", "model*.safetensors", "merges.txt", "chat_template.jinja"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run download", description=__doc__)
    parser.add_argument("name", help="as in timm/resnet18.a1_in1k")
    name = parser.parse_args().name
    try:
        print(snapshot_download(name, allow_patterns=WANTED, ignore_patterns=["*/*"]))
    except (OSError, ValueError) as error:
        print(f"download: {name}: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
