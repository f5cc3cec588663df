"""The bar chart. It shows one kind of ratio: PyTorch's running time over ours."""

import math
from collections.abc import Sequence
from xml.etree import ElementTree

from comparisons import Row, Table
from report import times

TABLES = [Table.STEPS, Table.INFERENCE, Table.CALLS, Table.WORKLOADS, Table.SMALL]
PYTORCH = {"PyTorch", "torch.compile", "libtorch"}
FASTER, SLOWER, GRID, GREY = "#0072b2", "#d55e00", "#d0d7de", "#57606a"


def bars(rows: Sequence[Row]) -> dict[str, dict[str, float]]:
    """The ratios by table and by work. Of the rows that share a name, the worst counts."""
    groups: dict[str, dict[str, float]] = {}
    for table in TABLES:
        for row in rows:
            if row.table == table and row.peer in PYTORCH and row.ratio:
                group = groups.setdefault(table.value, {})
                group[row.work] = min(row.ratio, group.get(row.work, math.inf))
    return groups


def draw(rows: Sequence[Row]) -> str | None:
    """The chart as SVG, with a logarithmic axis. There is none if nothing was timed against PyTorch."""
    groups = bars(rows)
    ratios = [ratio for group in groups.values() for ratio in group.values()]
    if not ratios:
        return None
    margin, left, span, top, step = 16, 320, 460, 116, 19
    bottom = top + step * (len(ratios) + len(groups))
    least, most = math.floor(math.log2(min(1, *ratios))), math.ceil(math.log2(max(2, *ratios)))
    width, height = left + span + 50, bottom + 50
    svg = ElementTree.Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {width} {height}")
    svg.attrib |= {"width": str(width), "font-family": "sans-serif", "font-size": "13"}

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    def place(ratio: float) -> int:
        return round(left + span * (math.log2(ratio) - least) / (most - least))

    add("rect", width=width, height=height, fill="white")
    add("text", "Speed relative to PyTorch on the same CPU cores", x=margin, y=26, font_size=16, font_weight="bold")
    add("text", "A group shows its geometric mean, and a single op its worst size.", x=margin, y=46, fill=GREY)
    legend = [
        (FASTER, 14, "tilegrad is faster"),
        (SLOWER, 14, "tilegrad is slower"),
        ("black", 2, "baseline: PyTorch = 1x"),
    ]
    for number, (color, thickness, meaning) in enumerate(legend):
        x = margin + 170 * number
        add("rect", x=x + 14 - thickness, y=62, width=thickness, height=14, fill=color)
        add("text", meaning, x=x + 20, y=74)
    for tick in (2.0**power for power in range(least, most + 1)):
        add("line", x1=place(tick), x2=place(tick), y1=top - 6, y2=bottom, stroke=GRID)
        for y in (top - 12, bottom + 16):
            add("text", f"{tick:g}x", x=place(tick), y=y, text_anchor="middle", fill=GREY)
    axis = "PyTorch's time divided by tilegrad's (logarithmic scale)"
    add("text", axis, x=left + span // 2, y=bottom + 38, text_anchor="middle")

    y = top
    for title, group in groups.items():
        add("text", title, x=margin, y=y + 12, font_weight="bold")
        y += step
        for work, ratio in group.items():
            start, end = sorted([place(1), place(ratio)])
            add("text", work, x=margin + 12, y=y + 12)
            add("rect", x=start, y=y, width=end - start, height=14, fill=FASTER if ratio >= 1 else SLOWER)
            add("text", times(ratio), x=end + 6, y=y + 12)
            y += step
    add("line", x1=place(1), x2=place(1), y1=top - 6, y2=bottom, stroke="black", stroke_width=2)
    ElementTree.indent(svg)
    return ElementTree.tostring(svg, encoding="unicode") + "\n"
