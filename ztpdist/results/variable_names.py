"""What a mode is called in a saved fit's files and variables."""

import re

_RESERVED = re.compile(r"(?i)component|weights|(factor|listed|structural|empty)_.*")


def safe_names(modes: tuple[str, ...]) -> list[str]:
    """The modes' names, changed only where one could not be a file or a variable of its own."""
    names: list[str] = []
    for mode in modes:
        name = re.sub(r"[^\w -]", "_", mode)[:60] or "mode"
        name = f"mode_{name}" if _RESERVED.fullmatch(name) else name
        while name.casefold() in map(str.casefold, names):
            name += "_"
        names.append(name)
    return names
