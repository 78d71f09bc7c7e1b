import pytest
from conftest import ROOT

from ztpdist.study.cells import Study

GOOD = "experiments:\n  a: {size: 9, beta: [1e-3, 1], fraction: 0.5}\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_bytes(text.encode(encoding))
    return Study.load(tmp_path / "study.yaml")


def test_the_papers_study_has_36000_fits_on_10_tensors():
    study = Study.load(ROOT / "workflow/studies/paper.yaml")
    assert (study.size, len(study.settings)) == (36_000, 10)


@pytest.mark.parametrize(
    "path", [ROOT / "config.yaml", *sorted(ROOT.glob("workflow/studies/*.yaml"))]
)
def test_shipped_studies_are_valid(path):
    assert Study.load(path).size > 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_numbers_and_times_mean_what_they_say(tmp_path, encoding):
    text = GOOD + "cluster: {kind: slurm, walltime: 1:30:00}\nmethods: ZTP\n"
    study = load(tmp_path, text.replace("\n", "\r\n"), encoding)
    assert study.sweeps[0].axes["beta"] == (0.001, 1)
    assert study.sweeps[0].axes["method"] == ("ztp",)
    assert study.config.cluster.walltime == "1:30:00"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "replicate: 3", "Unknown key 'replicate'. Did you mean 'replicates'"),
        (GOOD.replace("fraction", "fractoin"), "experiments.a: Unknown key.*'fraction'"),
        (GOOD.replace("1e-3", "3"), r"experiments.a: beta \(3\) is above alpha"),
        (GOOD.replace("0.5", "0"), "experiments.a.fraction: It must be greater than 0"),
        (GOOD.replace("0.5", "[0.5, 50]"), "fraction.*but is 50"),
        (GOOD.replace("0.5", "[]"), "empty"),
        (GOOD.replace("9", "true"), "size"),
        (GOOD.replace("size: 9, ", ""), "Give a size"),
        (GOOD.replace("size: 9", "size: 9, shape: [3, 4]"), "one or the other"),
        (GOOD.replace("9", "1000000"), "above the limit"),
        (GOOD.replace("a:", "../a:", 1), "safe file name"),
        (GOOD + "  A: {size: 9, fraction: 1}", "one file name"),
        (GOOD + "  a: {size: 9, fraction: 1}", "line 3.*duplicate"),
        (GOOD + "methods: [ztp, orcale]", "Did you mean 'oracle'"),
        (GOOD + "methods: nuclear", "nuclear is for matrices"),
        (GOOD.replace("9,", "9, generator: block_missing,"), "needs a matrix"),
        ("experiments: {a: {data: nowhere.csv, fraction: 0.5}}", "no such file"),
        (GOOD + "replicates: 100000000", "above the limit"),
        (GOOD + "cluster: {queue: debug}", "queue does not apply"),
        (GOOD + 'cluster: {kind: slurm, queue: "a\\nrm x"}', "one plain word"),
        ("seed: 1", "experiments is missing"),
        ("", "expected keys"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(ValueError, match=f"study.yaml: .*{message}"):
        load(tmp_path, text)


def test_keys_follow_values_and_solver_settings_but_not_position(tmp_path):
    def keys(text):
        return {group.key for group in load(tmp_path, text).replicates}

    assert keys(GOOD) < keys(GOOD.replace("[1e-3, 1]", "[1.0, 0.5, 0.001]").replace("a:", "b:", 1))
    assert not keys(GOOD) & keys(GOOD + "solver: {ftol: 1e-8}")
    assert not keys(GOOD) & keys(GOOD + "seed: 1")
