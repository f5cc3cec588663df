"""Writes docs/reference/ from the `///` comments of the public headers, which Doxygen parses, and Tensor's methods.

With --check it writes nothing, and fails if the pages are stale. A public name without a comment always fails.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import methods

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "docs" / "reference"
# What users include. Whatever these reach is public.
ENTRIES = [
    f"include/tilegrad/{name}.hpp"
    for name in ["tilegrad", "extend", "xtensor", "dlpack", "catch2", "models", "onnx", "mpi", "tokenizer"]
]
# One page for each folder that tilegrad.hpp reaches, and one for each other entry.
PAGES = {
    "framework": "Tensors and devices",
    "autograd": "Tapes and checks",
    "ops": "Ops",
    "program": "Programs and profiles",
    "optim": "Optimizers",
    "nn": "Modules",
    "io": "Files and data",
    "extend": "Writing ops",
    "xtensor": "xtensor",
    "dlpack": "DLPack",
    "catch2": "Catch2 matchers",
    "models": "Ready-made networks",
    "onnx": "ONNX",
    "mpi": "Replicas",
    "tokenizer": "Tokenizer",
}
# The headers that open their page. The rest follow by name.
LEADING = {"tensor", "tape", "optimizer", "module", "op"}
NOTICE = "<!-- Written by ./run docs from the headers' comments. Edit those. -->"


@dataclass
class Item:
    """A public name. Overloads that share a comment are one item."""

    name: str
    header: str
    line: int
    declarations: list[str]
    text: str
    needs_text: bool = True
    members: list["Item"] = field(default_factory=list)


def reached_from(header: str, found: set[str]) -> set[str]:
    found.add(header)
    for included in re.findall(r'#include "tilegrad/(.+)"', (ROOT / header).read_text()):
        path = included if "/" in included else f"include/tilegrad/{included}"
        if path not in found:
            reached_from(path, found)
    return found


def page_of_each_header() -> dict[str, str]:
    pages = {header: header.split("/")[0] for header in reached_from(ENTRIES[0], set()) - {ENTRIES[0]}}
    for entry in ENTRIES[1:]:
        pages |= dict.fromkeys(reached_from(entry, set()) - set(pages), Path(entry).stem)
    return pages


def comment_of(node: Element) -> str:
    def markdown(part: Element) -> str:
        inner = (part.text or "") + "".join(markdown(child) + (child.tail or "") for child in part)
        return f"`{inner}`" if part.tag == "computeroutput" else inner

    paragraphs = [*node.findall("briefdescription/para"), *node.findall("detaileddescription/para")]
    return " ".join(" ".join(map(markdown, paragraphs)).split())


def declaration_at(header: str, line: int, kind: str, skipped: int) -> str:
    """The declaration as the header spells it, without a body. Doxygen's own spelling changes between versions.

    `skipped` is the number of functions that are declared before it on the same line.
    """
    lines = (ROOT / header).read_text().splitlines()
    if kind == "define":
        return lines[line - 1].split(")")[0] + ")"
    first = line - 1
    while not re.search(r"^\s*(//|#|$)|^(?! *requires).*([;{}]|public:|protected:)( +//.*)?$", lines[first - 1]):
        first -= 1
    source = textwrap.dedent("\n".join(re.sub(r" *///<.*", "", text) for text in lines[first:]))
    if kind == "function":
        source = re.sub(r"^struct [^{]*\{ ", "", source)  # The constructor of a struct that is written on one line.
        source = source.split("; ", skipped)[-1]
    ends = {"function": r"[;{]|\s+: ", "class": r"[;{]", "enum": r"\{"}.get(kind, ";")
    for end in re.finditer(ends, source):
        text = source[: end.start()]
        if sum(map(text.count, "({")) == sum(map(text.count, ")}")) and not re.search(r"requires\([^)]*\) $", text):
            return textwrap.dedent(text).rstrip()
    raise ValueError(f"{header}:{line}: found no end to this declaration")


def item_of(node: Element, name: str, kind: str, earlier: Sequence[Item] = ()) -> Item:
    place = node.findall("location")[0].attrib
    header, line = place.get("declfile", place["file"]), int(place.get("declline", place["line"]))
    skipped = sum((other.header, other.line) == (header, line) for other in earlier)
    declaration = declaration_at(header, line, kind, skipped)
    item = Item(name.removeprefix("tilegrad::"), header, line, [declaration], comment_of(node))
    for value in node.findall("enumvalue"):
        enumerator = value.findtext("name", "")
        item.members.append(Item(enumerator, header, line, [enumerator], comment_of(value), needs_text=False))
    return item


def with_overloads_joined(items: list[Item]) -> list[Item]:
    joined: list[Item] = []
    for item in sorted(items, key=lambda item: (item.header, item.line)):
        if joined and not item.text and (item.header, item.name) == (joined[-1].header, joined[-1].name):
            joined[-1].declarations += item.declarations
        else:
            joined.append(item)
    return joined


def members_of(compound: Element, scope: str) -> list[Item]:
    """The class's comment speaks for its constructors, and the base's for an override."""
    items: list[Item] = []
    for node in compound.findall("sectiondef/memberdef"):
        name, kind = node.findtext("name", ""), node.attrib["kind"]
        if node.get("prot") == "private" or name.startswith("~") or node.findtext("type") in ("class", "struct"):
            continue
        item = item_of(node, scope + name, "function" if kind == "friend" else kind, items)
        spelling = item.declarations[0]
        if re.match(r"using \w+::", spelling):
            continue
        is_boilerplate = re.search(r"= (delete|default)$|\boverride$|^friend (?!.*operator)|& other\)", spelling)
        if not item.text and (is_boilerplate or name == "operator="):
            continue
        item.needs_text = not compound.findtext("compoundname", "").endswith(f"::{name}")
        if node.get("prot") == "protected":
            item.declarations = [f"protected: {spelling}"]
        items.append(item)
    return with_overloads_joined(items)


def public_items(headers: list[str]) -> list[Item]:
    items = []
    with tempfile.TemporaryDirectory() as folder:
        settings = f'INPUT = {" ".join(headers)}\nOUTPUT_DIRECTORY = "{folder}"\n'
        settings += (ROOT / "tools" / "Doxyfile").read_text()
        subprocess.run(["doxygen", "-"], input=settings, text=True, cwd=ROOT, check=True)
        for path in sorted(Path(folder, "xml").glob("*.xml")):
            for compound in ElementTree.parse(path).findall("compounddef"):
                name, kind = compound.findtext("compoundname", ""), compound.attrib["kind"]
                if kind in ("namespace", "file") and "::detail" not in name:
                    items += members_of(compound, f"{name}::" if kind == "namespace" else "")
                elif kind in ("class", "struct", "concept") and compound.get("prot") != "private":
                    items.append(item_of(compound, name, "class" if kind == "struct" else kind))
                    items[-1].members = members_of(compound, "")
    return sorted(items, key=lambda item: (Path(item.header).stem not in LEADING, item.header, item.line))


def undocumented(items: list[Item], scope: str = "") -> list[str]:
    faults = []
    for item in items:
        if item.needs_text and not item.text:
            faults.append(f"{item.header}:{item.line}: {scope}{item.name} is public, and needs a /// comment")
        faults += undocumented(item.members, f"{item.name}::")
    return faults


def prose(text: str) -> str:
    """Keeps Markdown from taking the arithmetic in a comment for emphasis, links or tags."""
    return re.sub(r"(`[^`]*`)|([<*\[])", lambda found: found[1] or "\\" + found[2], text)


def introduction(header: str) -> list[str]:
    lines = takewhile(lambda line: line.startswith("//"), (ROOT / header).read_text().splitlines())
    return ["\n".join(line[3:] if line.startswith("//    ") else prose(line[3:]) for line in lines)]


def entry(item: Item) -> list[str]:
    blocks = ["```cpp\n" + "\n".join(item.declarations) + "\n```", prose(item.text)]
    rows = []
    for member in item.members:
        spellings = "<br>".join(f"`{' '.join(text.split())}`" for text in member.declarations)
        rows.append("| " + " | ".join(cell.replace("|", "\\|") for cell in (spellings, prose(member.text))) + " |")
    if any(member.text for member in item.members):
        return [*blocks, "\n".join(["| Member | Meaning |", "|---|---|", *rows])]
    inside = [text for member in item.members for text in member.declarations]
    if inside:
        separator = "," if item.declarations[0].startswith("enum") else ";"
        body = textwrap.indent(f"{separator}\n".join(inside), "    ")
        blocks[0] = f"```cpp\n{item.declarations[0]} {{\n{body}{separator}\n}};\n```"
    return blocks


def page_text(page: str, items: list[Item]) -> tuple[str, str]:
    """The page, and its part of the index."""
    include = page if f"include/tilegrad/{page}.hpp" in ENTRIES else "tilegrad"
    blocks = [NOTICE, f"# {PAGES[page]}", f"`#include <tilegrad/{include}.hpp>`. [All names](README.md)."]
    links: dict[str, dict[str, str]] = defaultdict(dict)
    anchors: dict[str, int] = defaultdict(int)
    for before, item in zip([None, *items], items, strict=False):
        header = item.header.removeprefix("include/tilegrad/")
        if header not in links:
            blocks += [f"## [{header}](../../{item.header})", *introduction(item.header)]
        if before is None or (before.header, before.name) != (item.header, item.name):
            blocks.append(f"### `{item.name}`")
            anchor = re.sub(r"[^\w-]", "", item.name.lower())
            target = f"{page}.md#{anchor}" + (f"-{anchors[anchor]}" if anchors[anchor] else "")
            links[header].setdefault(item.name, f"[`{item.name}`]({target})")
            anchors[anchor] += 1
        blocks += entry(item)
    rows = [f"| {Path(header).stem} | {', '.join(names.values())} |" for header, names in links.items()]
    index = "\n".join([f"## [{PAGES[page]}]({page}.md)", "", "| Header | Names |", "|---|---|", *rows])
    return "\n\n".join(filter(None, blocks)) + "\n", index


def all_pages(items: list[Item], page_of: dict[str, str]) -> dict[Path, str]:
    pages = {}
    index = [
        NOTICE,
        "# API reference",
        "All names are in the namespace `tilegrad`. What is listed here is kept from release to release;\n"
        "anything else in the headers may change. The fields of options are listed in the order that C++ needs.",
    ]
    for page in PAGES:
        pages[OUTPUT / f"{page}.md"], part = page_text(page, [i for i in items if page_of[i.header] == page])
        index.append(part)
    return pages | {OUTPUT / "README.md": "\n\n".join(index) + "\n"}


def main() -> int:
    if shutil.which("doxygen") is None:
        sys.exit("The reference needs doxygen, which Debian and conda-forge have under that name.")
    page_of = page_of_each_header()
    items = public_items(sorted(page_of))
    faults = undocumented(items)
    pages = all_pages(items, page_of) | methods.files(sorted(h for h in page_of if page_of[h] == "ops"))
    written = {path: path.read_text() for path in [*OUTPUT.glob("*.md"), *pages] if path.exists()}
    for path in sorted(path for path in pages | written if pages.get(path) != written.get(path)):
        if "--check" in sys.argv:
            faults.append(f"{path.relative_to(ROOT)} is stale; run ./run docs")
        elif path in pages:
            OUTPUT.mkdir(exist_ok=True)
            path.write_text(pages[path])
        else:
            path.unlink()
    for fault in faults:
        print(fault)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
