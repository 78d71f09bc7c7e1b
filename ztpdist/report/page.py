"""What all pages share: the templates, and figures embedded so that a page stands alone."""

import base64
import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from ztpdist import __version__
from ztpdist.io.writing import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

BLUE, ORANGE = "#0072B2", "#D55E00"

_STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "text.parse_math": False,  # Users' labels stay text, dollar signs included.
    "date.converter": "concise",
    "pdf.fonttype": 42,
}


def figure_style() -> Any:
    import matplotlib

    return matplotlib.rc_context(_STYLE)


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=140)
    return buffer.getvalue()


def embedded(figure: Figure, image: bytes) -> Markup:
    """The attributes of an `img` that holds the figure's PNG."""
    return Markup('width="{:.0f}" src="data:image/png;base64,{}"').format(
        figure.get_figwidth() * 105, base64.b64encode(image).decode()
    )


def shortened(text: str, most: int) -> str:
    """Labels often differ only in their ends."""
    return text if len(text) <= most else f"{text[: most - 7]}…{text[-6:]}"


def number(value: float) -> str:
    """Three significant digits, with whole thousands written out."""
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def write_page(path: Path, template: str, **context: Any) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("ztpdist.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(number=number, whole="{:,.0f}".format)
    write_text(path, environment.get_template(template).render(version=__version__, **context))
