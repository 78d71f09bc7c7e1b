import pytest
from support import ROOT

from ztpdist.study.config.schema import Config
from ztpdist.study.config.study import Study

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
    assert study.sweeps[0].axes["estimator"] == ("ztp",)
    assert study.config.cluster.walltime == "1:30:00"


def test_text_that_looks_like_a_number_stays_as_written(tmp_path):
    text = (
        GOOD.replace("a:", "007:", 1)
        + "seed: 010\n"
        + "cluster: {kind: slurm, account: 0123, queue: 1.10}"
    )
    config = load(tmp_path, text).config
    for read in (config, Config.model_validate_json(config.to_json())):
        assert (read.cluster.account, read.cluster.queue) == ("0123", "1.10")
        assert (list(read.experiments), str(read.seed)) == (["007"], "10")


def test_a_data_file_is_read_as_on_the_command_line(here):
    (here.folder / "x.csv").write_text("site,year,n\na,2001,1\na,2002,3\nb,2001,2\nc,2002,5\n")
    data = "experiments:\n a:\n  fraction: 0.5\n  data:\n   file: x.csv\n   count: n\n   modes: "
    (listed,), (joined,) = (
        load(here.folder, data + m).settings for m in ("[site, year]", "site,year")
    )
    assert listed == joined
    assert joined.shape == (3, 2)
    with pytest.raises(ValueError, match="Unknown absent 'none'"):
        load(here.folder, data + "site,year\n   absent: none")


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
        (GOOD + "methods: {use: zip, prio: 1}", "no option 'prio'. Did you mean 'prior'"),
        (GOOD + "methods: {use: zip, prior: [1, -1]}", r"zip\(prior=-1\): prior must be"),
        (GOOD + "methods: [{name: x, use: zip}, {name: x, use: nb}]", "Two items are called 'x'"),
        (GOOD + "methods: [my_lab: smooth]", "module:function, with no space"),
        (GOOD + "metrics: {name: status, use: bias}", "cannot be called 'status'"),
        (GOOD.replace("9,", "9, sampling: {use: runs, length: 0},"), "length of runs"),
        (GOOD.replace("9,", "9, sampling: {use: runs, lenght: 3},"), "Did you mean 'length'"),
        (GOOD + "draws: {precision: 2}", "draws.precision: It must be less than 1"),
        (GOOD + "draws: {precison: 0.1}", "draws: Unknown key.*Did you mean 'precision'"),
        (GOOD + "draws: {precision: 0.1, metric: bais}", "Unknown metric for the precision"),
        (GOOD + "draws: {precision: 0.1, at_least: 9, at_most: 5}", "above at_most"),
        (GOOD.replace("9,", "9, noise: nbb,"), "Unknown noise 'nbb'. Did you mean"),
        (GOOD.replace("9,", "9, noise: {use: nb, dispersion: -1},"), "dispersion .* must be from"),
        (GOOD.replace("9,", "9, noise: {use: nb, size: 1},"), "no option 'size'"),
        (GOOD + "draws: 0", "draws: It must be greater"),
        ("seed:\N{NO-BREAK SPACE}1\n" + GOOD, "no-break spaces"),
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
