"""A function's version changes with what it runs, and with nothing else."""

import sys

import pytest

from ztpdist.plugins import PluginLoader, Reference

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


def find(folder, use):
    return PluginLoader(folder).find(Reference(use))[0]


def found(folder, old="", new=""):
    assert not old or sum(text.count(old) for text in FILES.values()) == 1
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text.replace(old, new))
    return find(folder, "lab:mine")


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
        ("UNUSED = 1", "np.geterr()", True),
        ("UNUSED = 1", "UNUSED = 2\nimport json", False),
        ("Old words", "New words", False),
        ("Old comment.", "New.\n", False),
        ("x - 5", "x - 6", False),
        ("other(6)", "other(7)", False),
        ("return 8", "return 0", False),
    ],
)
def test_only_what_a_function_uses_counts(tmp_path, old, new, changes):
    assert (found(tmp_path).fingerprint != found(tmp_path, old, new).fingerprint) == changes


def test_a_function_runs_as_it_was_read_and_leaves_no_trace(tmp_path):
    path, finders = list(sys.path), list(sys.meta_path)
    first, second = found(tmp_path), found(tmp_path, "value = 11", "value = 12")
    assert (first(counts=2), second(counts=2), first(counts=2)) == (45, 46, 45)
    assert (sys.path, sys.meta_path) == (path, finders)
    assert not {"lab", "tools", "late"} & sys.modules.keys()


def test_a_module_beside_the_study_may_have_a_real_ones_name(tmp_path):
    (tmp_path / "random.py").write_text("import random\n\ndef f():\n    return random.Random\n")
    assert find(tmp_path, "random:f")() is sys.modules["random"].Random


def test_an_installed_function_is_followed_too(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    module = tmp_path / "installed_lab.py"
    module.write_text("def f():\n    return 1\n")
    first = find("elsewhere", "installed_lab:f")
    assert first() == 1
    module.write_text("def f():\n    return 2\n")
    with pytest.raises(ImportError, match="restart the workers"):
        find("elsewhere", "installed_lab:f")()


REGISTRY = "TABLE = {}\ndef register(f):\n    TABLE[f.__name__] = f\n    return f\n"
INDIRECT = {
    "a call in an assignment": {
        "lab.py": "class M:\n    def tune(self, x): self.x = x\nm = M()\nlog = m.tune(1.0)\n"
        "def f(): return m.x"
    },
    "an alias": {
        "lab.py": "ALL = {'a': {}}\na = ALL['a']\na['x'] = 1.0\ndef f(): return ALL['a']['x']"
    },
    "a global": {
        "lab.py": "X = 0\ndef setup(x):\n    global X\n    X = x\ndone = setup(1.0)\n"
        "def f(): return X"
    },
    "another module's decorator": {
        "reg.py": REGISTRY,
        "lab.py": "from reg import *\n@register\ndef g(): return 1.0\ndef f(): return TABLE['g']()",
    },
    "an import for its effect": {
        "reg.py": REGISTRY,
        "plug.py": "import reg\nreg.TABLE['x'] = 1.0",
        "lab.py": "import plug, reg\ndef f(): return reg.TABLE['x']",
    },
    "a subclass": {
        "lab.py": "class A:\n    kinds = []\n    def __init_subclass__(c): A.kinds.append(c)\n"
        "class B(A):\n    x = 1.0\ndef f(): return A.kinds[0].x"
    },
    "a name in text": {
        "lab.py": "import sys\nX = 1.0\ndef f(): return getattr(sys.modules[__name__], 'X')"
    },
    "not as a script": {
        "lab.py": "if __name__ == '__main__':\n    X = 0\nelse:\n    X = 1.0\ndef f(): return X"
    },
    "a folder put on the path": {
        "src/core.py": "X = 1.0",
        "lab.py": "import os, sys\nsys.path.append(os.path.dirname(__file__) + '/src')\n"
        "from core import X\ndef f(): return X",
    },
}


def edited(folder, files):
    """`lab:f` as it is, and with 2.0 for 1.0."""
    for value in ("1.0", "2.0"):
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text.replace("1.0", value))
        yield find(folder, "lab:f")


@pytest.mark.parametrize("way", INDIRECT)
def test_an_edit_that_changes_the_result_changes_the_version(tmp_path, monkeypatch, way):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before, after = edited(tmp_path, INDIRECT[way])
    assert (before(), after()) == (1, 2)
    assert before.fingerprint != after.fingerprint


@pytest.mark.parametrize(
    "text",
    [
        "def make(x): return lambda: x\nf = make(3)\ng = make(1.0)",
        "class A: pass\nclass B(A): x = 3\nclass C(A): x = 1.0\ndef f(): return B.x",
        "from functools import cache\n@cache\ndef g(): return 1.0\n@cache\ndef f(): return 3",
    ],
)
def test_editing_a_sibling_changes_no_version(tmp_path, text):
    before, after = edited(tmp_path, {"lab.py": text})
    assert before.fingerprint == after.fingerprint
