"""Write api.md from the docstrings: python docs/make_api.py"""

import inspect
import re
import textwrap
from annotationlib import Format
from operator import attrgetter
from pathlib import Path

import ztpdist
from ztpdist.results.cp_fit import CPFit

OPENING = """# Python reference

This page is made from the docstrings by `docs/make_api.py`, so `help(ztpdist.fit)` says the same.
For examples, see [from Python](python.md). For `ztpdist.theory`, see [methods](methods.md#theory).
"""
METHODS = """events outages totals change check completed false_zero_probability rates predict
interval describe_cells suspects to_xarray transform bootstrap"""
PROPERTIES = """factors weights rank scores converged time losses false_share dispersion burstiness
total"""
FUNCTIONS = """read_counts Counts save_fit load_fit complete_matrix simulate run_study load_cell
summarise"""


def markdown(docstring):
    """Named entries become a list, and an example a block."""
    text, *sections = re.split(r"^(Args|Attributes|Returns|Examples?):\n", docstring, flags=re.M)
    parts = [text.strip()]
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title.startswith("Example"):
            parts.append(f"```pycon\n{body.strip()}\n```")
        elif title == "Returns":
            parts.append(f"**Returns.** {body.strip()}")
        else:
            parts.append(
                re.sub(r"^\**(\w+):", r"- `\1`:", body.strip(), flags=re.M).replace("    ", "  ")
            )
    return "\n\n".join(parts)


def entry(name, heading="##"):
    thing = attrgetter(name)(ztpdist)
    signature = inspect.signature(thing, annotation_format=Format.STRING)
    given = [
        p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"
    ]
    call = textwrap.fill(f"{name}{inspect.Signature(given)}", 100, subsequent_indent="    ")
    return f"{heading} `{name}`\n\n```text\n{call}\n```\n\n{markdown(inspect.getdoc(thing))}\n"


def page():
    fields = markdown(inspect.getdoc(CPFit)).partition("\n\n")[2]
    summaries = (
        (n, inspect.getdoc(getattr(ztpdist.Fit, n)).splitlines()[0]) for n in PROPERTIES.split()
    )
    properties = "\n".join(f"- `{name}`: {summary}" for name, summary in summaries)
    result = f"## `Fit`\n\n{inspect.getdoc(ztpdist.Fit)}\n\n{properties}\n{fields}\n"
    methods = (entry(f"Fit.{name}", "###") for name in METHODS.split())
    return "\n".join([OPENING, entry("fit"), result, *methods, *map(entry, FUNCTIONS.split())])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page())
