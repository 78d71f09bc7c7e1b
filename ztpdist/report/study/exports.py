"""A report's tables as CSV and LaTeX files."""

import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from ztpdist.io.writing import spreadsheet_text
from ztpdist.report.study.tables import ReportTable, Text

_MATH = {
    **{"±": r"\pm", "×": r"\times", "−": "-", "≤": r"\leq", "≥": r"\geq", "√": r"\surd"},
    **{"κ": r"\kappa", "β": r"\beta", "α": r"\alpha", "Ω": r"\Omega", "|": "|", "<": "<", ">": ">"},
}
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{character: f"${command}$" for character, command in _MATH.items()},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "–": "--",
        "\n": " ",
    }
)
_POWER = re.compile(r"\b([\d.]+)e([-+]?\d+)\b")
_WRAPPED_ABOVE = 50


def export(tables: Iterable[ReportTable], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for table in tables:
        rows = [[*map(_text, row)] for row in table.rows]
        data = pd.DataFrame(rows, columns=table.header) if table.data is None else table.data
        (folder / f"{table.name}.csv").write_text(spreadsheet_text(data), "utf-8")
        (folder / f"{table.name}.tex").write_text(_latex(table, rows), "utf-8")


def _text(shown: Text) -> str:
    return shown if isinstance(shown, str) else f"{shown[0]} ({shown[1]})" if shown[1] else shown[0]


def _escaped(text: str) -> str:
    text = re.sub(r"(?<![\w-])-(?=\d)", "−", text).translate(_LATEX)
    return _POWER.sub(lambda found: rf"{found[1]}$\times 10^{{{int(found[2])}}}$", text)


def _latex(table: ReportTable, rows: list[list[str]]) -> str:
    """A `tabular` for the booktabs package, to put in a table with a caption of one's own."""

    def line(row: list[str]) -> str:
        text = " & ".join(map(_escaped, row))
        # A row that starts with one of these would be read as an argument of the \\ before it.
        return "{}" * text.startswith(("[", "*")) + text + r" \\"

    widths = (max(map(len, column)) for column in zip(table.header, *rows, strict=True))
    labels = len(table.header) if table.labels is None else table.labels
    columns = "".join(
        r"p{0.38\linewidth}" if width > _WRAPPED_ABOVE else "l" if at < labels else "r"
        for at, width in enumerate(widths)
    )
    lines = [
        f"% {table.note or table.title}".translate(_LATEX).removeprefix("\\"),
        rf"\begin{{tabular}}{{{columns}}}",
        *(r"\toprule", line(table.header), r"\midrule", *map(line, rows), r"\bottomrule"),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"
