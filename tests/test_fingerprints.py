"""A function's version changes with what it runs, and with nothing else."""

import sys

import pytest

from ztpdist.parts import Library

FILES = {
    "lab.py": '''
import numpy as np
import tools
from pack.deep import nested
from starred import *

SCALE = 2
UNUSED = 1
TABLE = {}
TABLE["a"] = 1

def register(function):
    TABLE[function.__name__] = function
    return function

@register
def filed():
    return 3

class Smoother:
    def width(self):
        return 4

def helper(x):
    """Old words."""
    return x * SCALE  # Old comment.

def other(x):
    return x - 5

def mine(counts):
    from late import value
    other = Smoother().width() + len(TABLE)
    return np.sqrt(helper(counts)) + tools.used() + nested() + starry() + value + other

if __name__ == "__main__":
    print(other(6))
''',
    "tools.py": "def used():\n    return 7\n\ndef spare():\n    return 8\n",
    "pack/deep.py": "from .deeper import LEVEL\n\ndef nested():\n    return LEVEL\n",
    "pack/deeper.py": "LEVEL = 9\n",
    "starred.py": "def starry():\n    return 10\n",
    "late.py": "value = 11\n",
    "numpy.py": "raise SystemExit('a stray module was imported')\n",
}


def found(folder, old="", new=""):
    assert not old or sum(text.count(old) for text in FILES.values()) == 1
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace(old, new))
    return Library(folder).find("lab:mine")[0]


@pytest.mark.parametrize(
    ("old", "new", "changes"),
    [
        ("np.sqrt", "np.exp", True),
        ("SCALE = 2", "SCALE = 3", True),
        ('["a"] = 1', '["a"] = 2', True),
        ("return 3", "return 0", True),
        ("return 4", "return 0", True),
        ("return 7", "return 0", True),
        ("LEVEL = 9", "LEVEL = 0", True),
        ("return 10", "return 0", True),
        ("value = 11", "value = 0", True),
        ("import numpy as np", "import math as np", True),
        ("UNUSED = 1", "np.seterr(all='warn')", True),
        ("UNUSED = 1", "UNUSED = 2\nimport json", False),
        ("Old words", "New words", False),
        ("Old comment.", "New.\n", False),
        ("x - 5", "x - 6", False),
        ("other(6)", "other(7)", False),
        ("return 8", "return 0", False),
    ],
)
def test_only_what_a_function_uses_counts(tmp_path, old, new, changes):
    assert (found(tmp_path).version != found(tmp_path, old, new).version) == changes


def test_a_function_runs_as_it_was_read_and_leaves_no_trace(tmp_path):
    path, finders = list(sys.path), list(sys.meta_path)
    first, second = found(tmp_path), found(tmp_path, "value = 11", "value = 12")
    assert (first(counts=2), second(counts=2), first(counts=2)) == (45, 46, 45)
    assert (sys.path, sys.meta_path) == (path, finders)
    assert not {"lab", "tools", "late"} & sys.modules.keys()


def test_a_module_beside_the_study_may_have_a_real_ones_name(tmp_path):
    (tmp_path / "random.py").write_text("import random\n\ndef f():\n    return random.Random\n")
    assert Library(tmp_path).find("random:f")[0]() is sys.modules["random"].Random


def test_an_installed_function_is_followed_too(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = tmp_path / "installed_lab.py"
    module.write_text("def f():\n    return 1\n")
    first = Library("elsewhere").find("installed_lab:f")[0]
    assert first() == 1
    module.write_text("def f():\n    return 2\n")
    with pytest.raises(ImportError, match="restart the workers"):
        Library("elsewhere").find("installed_lab:f")[0]()
