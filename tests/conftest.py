from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import ROOT, StudyFolder

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture
def study(tmp_path):
    folder = StudyFolder(tmp_path)
    yield folder
    folder.stop()


@pytest.fixture
def here(study, monkeypatch):
    """The same, as the working folder."""
    monkeypatch.chdir(study.folder)
    return study


@pytest.fixture
def blank_figures(monkeypatch):
    """Reports are built and saved, but their figures are not rendered, which takes most time."""
    monkeypatch.setattr(
        "matplotlib.figure.Figure.savefig",
        lambda figure, to, **options: to.touch() if isinstance(to, Path) else None,
    )


@pytest.fixture(scope="session")
def shared_data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the third-party data files are not beside this checkout")
    return folder
