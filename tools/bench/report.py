"""The tables and the chart."""

import math
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from goals import LAYOUTS, Row, duration
from measure import Figures

BEGIN, END = "<!-- ./run bench --write: begin -->", "<!-- ./run bench --write: end -->"
COLORS = {"aim met": "#1a7f37", "met": "#54aeff", "missed": "#cf222e"}


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Markdown that lines up in a terminal too. Columns with nothing in them are left out."""
    columns = [
        [cell.replace("|", r"\|") for cell in column]
        for column in zip(header, *rows, strict=True)
        if any(column[1:])
    ]
    for column in columns:
        column.insert(1, "-" * max(map(len, column)))
    padded = [[cell.ljust(len(column[1])) for cell in column] for column in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*padded, strict=True))


def times(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.{2 if ratio < 10 else 1}f}x"


def summary_table(rows: Sequence[Row]) -> str:
    header = ["Work", "tilegrad", "Against", "Ratio", "Goal", "Aim", "Result", "Note"]
    lines = [
        [
            row.work,
            row.ours,
            row.peer,
            times(row.ratio),
            f"{row.must}x",
            f"{row.aim}x" if row.aim else "",
            row.verdict(),
            row.note,
        ]
        for row in rows
    ]
    return table(header, lines)


def workload_table(workloads: dict[str, Figures], layout: str) -> str:
    def line(name: str, figures: Figures) -> list[str]:
        def beside(ours: float, key: str) -> str:
            return f"{duration(figures[key])} ({times(figures[key] / ours)})" if key in figures else ""

        both, forward = figures[f"{layout}/both"], figures[f"{layout}/forward"]
        return [
            name,
            *(duration(both), beside(both, f"torch/{layout}/both"), beside(both, "copy/both")),
            *(duration(forward), beside(forward, f"torch/{layout}/forward"), beside(forward, "onnxruntime")),
        ]

    header = [layout.capitalize(), "Forward + backward", "PyTorch", "Copy", "Forward", "PyTorch", "onnxruntime"]
    return table(header, [line(name, figures) for name, figures in workloads.items()])


def sections(setting: str, rows: Sequence[Row], workloads: dict[str, Figures]) -> list[str]:
    parts = [summary_table(rows), setting]
    if workloads:
        parts.append(
            "Each op, with the other's time over ours in parentheses. onnxruntime always runs channels-first."
        )
        parts += [workload_table(workloads, layout) for layout in LAYOUTS]
    return parts


def chart(rows: Sequence[Row]) -> str:
    """A bar per ratio on a logarithmic axis, with a mark at its goal."""
    ratios = [(row, row.ratio) for row in rows if row.ratio is not None]
    left, span, top, step = 240, 480, 44, 24
    bottom = top + step * len(ratios)
    least = math.floor(math.log2(min([1.0, *(ratio for _, ratio in ratios)])))
    most = math.ceil(math.log2(max([2.0, *(max(ratio, row.must) for row, ratio in ratios)])))
    width, height = left + span + 70, bottom + 30
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "13"}

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    def place(ratio: float) -> int:
        return round(left + span * (math.log2(ratio) - least) / (most - least))

    add("rect", width=width, height=height, fill="white")
    add("text", "How many times better tilegrad is. A black mark is the goal.", x=left, y=22, font_weight="bold")
    for tick in (2.0**power for power in range(least, most + 1)):
        add("line", x1=place(tick), x2=place(tick), y1=top - 6, y2=bottom, stroke="#d0d7de")
        add("text", f"{tick:g}x", x=place(tick), y=bottom + 18, text_anchor="middle", fill="#57606a")
    for number, (row, ratio) in enumerate(ratios):
        y = top + step * number
        start, end = sorted([place(1), place(ratio)])
        add("text", row.work, x=left - 8, y=y + 13, text_anchor="end")
        add("rect", x=start, y=y, width=end - start, height=17, fill=COLORS[row.verdict()])
        add("line", x1=place(row.must), x2=place(row.must), y1=y - 2, y2=y + 19, stroke="black", stroke_width=2)
        add("text", times(ratio), x=max(end, place(row.must)) + 6, y=y + 13)
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"


def split_page(page: Path) -> tuple[str, str]:
    """The text before and after the figures. A page without the markers gets them at its end."""
    before, _, rest = (page.read_text("utf-8") if page.exists() else "# Performance\n").partition(BEGIN)
    return before.rstrip("\n") + "\n\n", rest.partition(END)[2] if END in rest else rest + "\n"


def write_page(page: Path, parts: Sequence[str], rows: Sequence[Row]) -> None:
    """Puts the figures between the markers of `page`, and the chart beside it."""
    picture = page.with_suffix(".svg")
    picture.write_text(chart(rows), "utf-8")
    before, after = split_page(page)
    figures = "\n\n".join([BEGIN, f"![The ratios of the table below]({picture.name})", *parts, END])
    page.write_text(before + figures + after, "utf-8")
