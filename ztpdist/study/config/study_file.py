"""Study files as plain keys and values."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.nodes import ScalarNode

from ztpdist.io.writing import write_text

type Keys = dict[str, Any]
"""A study file or a section of it, whose values have yet to be checked."""

REPLAY_FILE, STATE_FOLDER = "replay.yaml", ".ztpdist"
"""Side by side, these are an output folder's own study file and its private state."""


class _Written:
    """A number that, where text is wanted, reads as it was written: 0123 or 1.10."""

    text: str

    def __str__(self) -> str:
        return self.text


class _WrittenInt(_Written, int):
    pass


class _WrittenFloat(_Written, float):
    pass


class _Constructor(SafeConstructor):
    def construct_number(self, node: ScalarNode) -> _Written:
        if str(node.tag).endswith("int"):
            number: _Written = _WrittenInt(self.construct_yaml_int(node))
        else:
            number = _WrittenFloat(self.construct_yaml_float(node))
        number.text = node.value
        return number


for _tag in ("int", "float"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_tag}", _Constructor.construct_number)


def read_study_file(path: str | Path) -> Keys:
    yaml = YAML(typ="safe", pure=True)  # YAML 1.2, in which 1e-3 is a number and 1:30:00 is not.
    yaml.Constructor = _Constructor
    try:
        content = yaml.load(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"line {mark.line + 1}: " if mark else ""
        problem = getattr(error, "problem", None) or "it is not UTF-8 text"
        pasted = "\N{NO-BREAK SPACE}" in (getattr(mark, "buffer", None) or "")
        hint = " The file has no-break spaces, where YAML needs plain ones." * pasted
        raise ValueError(f"{path}: {where}not valid YAML: {problem}.{hint}") from None
    if not isinstance(content, Mapping):
        raise ValueError(f"{path}: expected keys and values, with experiments among them.")
    return dict(content)


def write_study_file(path: Path, content: Mapping[str, object], heading: str = "") -> None:
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.representer.ignore_aliases = lambda value: True
    yaml.dump(dict(content), text)
    write_text(path, heading + text.getvalue())


def overlaid(base: Keys, layer: Mapping[str, object]) -> Keys:
    merged = dict(base)
    for key, value in layer.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            value = overlaid(base[key], value)
        merged[key] = value
    return merged
