"""The tables, and their places in the page."""

import re
from collections.abc import Sequence
from pathlib import Path

from comparisons import LAYOUTS, Row, Table, duration
from measure import Figures

BLOCK = re.compile(r"<!-- \./run bench --write: ([^\n]+) -->.*?<!-- end -->", re.DOTALL)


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
    def line(row: Row) -> list[str]:
        against = "" if row.theirs is None else f"{row.peer}: {row.show(row.theirs)}"
        return [row.work, row.show(row.ours), against, times(row.ratio), row.note]

    return table(["Work", "tilegrad", "Compared with", "Ratio", "Note"], [line(row) for row in rows])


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


def blocks(setting: str, rows: Sequence[Row], workloads: dict[str, Figures]) -> dict[str, str]:
    """The Markdown of each part of the report, by its title."""
    result = {"Machine": setting}
    for kind in Table:
        if own := [row for row in rows if row.table == kind]:
            result[kind.value] = summary_table(own)
    if workloads:
        result["Each resize and pooling call"] = "\n\n".join(
            workload_table(workloads, layout) for layout in LAYOUTS
        )
    return result


def write_page(page: Path, parts: dict[str, str], chart: str | None) -> None:
    """Puts each part between its markers in `page`, or else at the end, and the chart beside the page.

    Parts that were not measured are emptied, so that a page never mixes two runs.
    """
    if chart:
        picture = page.with_suffix(".svg")
        picture.write_text(chart, "utf-8")
        parts = {"Chart": f"![A bar chart of PyTorch's time divided by tilegrad's]({picture.name})"} | parts

    def marked(title: str) -> str:
        return f"<!-- ./run bench --write: {title} -->\n\n{parts.get(title, '')}\n\n<!-- end -->"

    text = page.read_text("utf-8") if page.exists() else "# Performance\n"
    added = [f"\n## {title}\n\n{marked(title)}\n" for title in parts if title not in BLOCK.findall(text)]
    page.write_text(BLOCK.sub(lambda found: marked(found[1]), text) + "".join(added), "utf-8")
