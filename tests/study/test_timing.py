import ztpdist
from ztpdist.study.config.study import Study
from ztpdist.study.run.timing import timed_fit


def test_a_warm_worker_fits_each_cell_once():
    config = {"methods": "ztp", "experiments": {"a": {"size": 6, "rank": 1, "fraction": 1}}}
    (group,) = Study.load(overrides=config).replicates
    counts, fits = ztpdist.simulate(size=6, rank=1).counts, []

    def fit():
        fits.append(ztpdist.fit(counts, 1, "ztp"))
        return fits[-1]

    fit()
    assert timed_fit(group.method, fit, may_repeat=True).fit is fits[1]
    assert len(fits) == 2
