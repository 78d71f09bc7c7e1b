"""A finished cell's fit, from its output folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any


def load_cell(output: str | Path, experiment: str, **where: Any) -> Any:
    raise ValueError(f"{output} holds no stored fits.")
