"""Tokens match those of the `tokenizers` library, for published files and for one of each supported layout."""

import json
import unicodedata
from pathlib import Path

from harness import ROOT, Context
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from ._folders import downloaded

PUBLISHED = ["distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M-Instruct"]
TEXTS = [
    "",
    "Hello, world! It's 2024, and they'LL say we've won 1,234.50 €.",
    "Ça va? Größe, naïve façade, e\u0301 beside é, ŁÓDŹ, İstanbul, Ελλάδα, Москва",
    "勾配を確認する。梯度检查、한국어 텍스트, مرحبا ٣٤٥, नमस्ते ²³ Ⅻ",
    "👩‍👩‍👧‍👦 🇫🇷🏳️‍🌈 👍🏽😀😀!",
    "for (int i = 0; i < n; ++i) {\n\tx[i] += 0x1F;  // a's\r\n}\n\n\n    return  x;   ",
    " a\u00a0b\u2003\u2003c\u200bd\u3000e \u180e f\u0085g\u2028 \x1c h\ufeff \t \x0b\x0c\x00",
    "one<|endoftext|>two <|im_start|> <|im_end|><|endoftext| <s></s>",
    "a" * 300 + " " * 70 + "=" * 130,
]
# Digits in threes, and line ends kept with the marks before them.
OTHER_WORDS = (
    r"(?i:'s|'t|'ll)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SAMPLES = ROOT / "tests" / "tokenizer" / "files"


def trained(layout: str) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=layout == "split"))
    steps = {
        "plain": [pre_tokenizers.ByteLevel(add_prefix_space=False)],
        "digits": [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=True)],
        "split": [
            pre_tokenizers.Split(Regex(OTHER_WORDS), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ],
    }
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps[layout])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<s>", "</s>", "<|endoftext|>"],
        initial_alphabet=alphabet,
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS, trainer)
    if layout == "split":
        tokenizer.post_processor = processors.TemplateProcessing(
            "<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 1)]
        )
    return tokenizer


def drawn_texts(context: Context) -> list[str]:
    """Mixes of the texts' own characters, and of any that Unicode 14 has, as the oldest PCRE2 that we take does."""
    familiar = sorted(set("".join(TEXTS))) + list("  \n''stre")
    assigned = [chr(code) for code in range(0x32000) if unicodedata.category(chr(code)) not in ("Cn", "Cs")]
    return [
        "".join(pool[i] for i in context.rng.integers(len(pool), size=context.rng.integers(1, 40)))
        for pool in (familiar, assigned)
        for _ in range(context.count // 2)
    ]


def compare(context: Context, name: str, location: str | Path, tokenizer: Tokenizer, texts: list[str]) -> None:
    file = context.folder / "texts.json"
    file.write_text(json.dumps(texts))
    wrong = []
    for text, ours in zip(texts, json.loads(context.run_program("tokenize", location, file)), strict=True):
        tokens = tokenizer.encode(text).ids
        if ours["tokens"] != tokens or bytes(ours["bytes"]).decode(errors="replace") != tokenizer.decode(
            tokens, skip_special_tokens=False
        ):
            wrong.append(text)
    context.check(
        name,
        not wrong,
        f"{len(wrong)} of {len(texts)} texts differ" + (f", such as {wrong[0][:200]!a}" if wrong else ""),
    )


def run(context: Context) -> None:
    texts = [
        *TEXTS,
        *drawn_texts(context),
        (ROOT / "docs/tutorial.md").read_text(),
        (ROOT / "io/file.cpp").read_text(),
    ]
    for name in PUBLISHED:
        compare(context, name, name, Tokenizer.from_file(str(downloaded(name) / "tokenizer.json")), texts)
    answers = {}
    for layout in ("plain", "digits", "split"):
        tokenizer = trained(layout)
        file = (SAMPLES if context.write_samples else context.folder) / f"{layout}.json"
        tokenizer.save(str(file), pretty=False)
        compare(context, f"the layout {layout}", file, tokenizer, texts)
        answers[layout] = [tokenizer.encode(text).ids for text in TEXTS]
    if context.write_samples:
        (SAMPLES / "answers.json").write_text(json.dumps({"texts": TEXTS, "tokens": answers}) + "\n")
