import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ztpdist
from ztpdist.model import samplings
from ztpdist.model.families import FAMILIES, Family
from ztpdist.model.generators import GENERATORS
from ztpdist.model.samplings import SAMPLINGS, Grid, Uniform


@given(
    st.lists(st.integers(1, 12), min_size=2, max_size=4),
    st.integers(1, 6),
    st.floats(0, 3),
    st.floats(0.01, 1),
    st.integers(0, 99),
)
def test_the_papers_generator_keeps_its_range_and_an_exact_omega(shape, rank, beta, fraction, seed):
    drawn = ztpdist.simulate(shape, rank=rank, beta=beta, alpha=3, fraction=fraction, seed=seed)
    assert beta * (1 - 1e-12) <= drawn.rates().min() <= drawn.rates().max() <= 3 * (1 + 1e-12)
    assert drawn.mask.sum() == round(fraction * drawn.mask.size)
    assert not drawn.counts[~drawn.mask].any()
    assert np.array_equal(drawn.chunked().load().to_numpy(), drawn.counts)


def test_counts_are_poisson_and_chunks_are_independent():
    drawn = ztpdist.simulate((300, 100, 70), beta=2, alpha=2)
    observed = np.bincount(drawn.counts.ravel().clip(max=8))
    expected = np.append(stats.poisson.pmf(range(8), 2), stats.poisson.sf(7, 2)) * drawn.counts.size
    assert stats.chisquare(observed, expected).pvalue > 1e-3
    step = drawn.setting.grid.chunk[0]
    assert (
        abs(np.corrcoef(drawn.counts[:step].ravel(), drawn.counts[step : 2 * step].ravel())[0, 1])
        < 0.005
    )


def test_an_exact_sample_splits_between_chunks_hypergeometrically(monkeypatch):
    monkeypatch.setattr(samplings, "CHUNK_CELLS", 12)
    firsts = [Uniform(Grid((7, 4)), 0.25, True, seed).chunk_counts[0, 0] for seed in range(4000)]
    law = stats.hypergeom(28, 12, 7)
    expected = np.append(law.pmf(range(6)), law.sf(5)) * 4000
    assert stats.chisquare(np.bincount(np.minimum(firsts, 6)), expected).pvalue > 1e-3


def test_an_exact_sample_works_past_a_billion_cells():
    assert ztpdist.simulate(size=3000, fraction=0.37).omega.chunk_counts.sum() == 9_990_000_000


def test_a_replicate_redraws_only_omega():
    first, second = (ztpdist.simulate(size=9, fraction=0.5, replicate=r) for r in (0, 1))
    assert np.array_equal(first.true_counts, second.true_counts)
    assert not np.array_equal(first.mask, second.mask)


@pytest.mark.parametrize("generator", ["gamma", "sparse", "lognormal"])
def test_harder_generators_are_far_from_rank_one(generator):
    rates = ztpdist.simulate((60, 50), generator=generator, beta=0, alpha=2).rates()
    values = np.linalg.svd(rates, compute_uv=False)
    assert rates.mean() == pytest.approx(1)
    assert values[1] > 0.15 * values[0]


def test_a_draw_redraws_the_rates_too():
    first, second = (ztpdist.simulate(size=9, draw=draw) for draw in (0, 1))
    assert not np.isin(first.rates(), second.rates()).any()


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize("fraction", [0.05, 0.7, 1])
def test_every_sampling_keeps_each_time_with_the_same_chance(sampling, fraction):
    mask = ztpdist.simulate((100, 100, 24), fraction=fraction, sampling=sampling).mask
    limit = 4.5 * np.sqrt(fraction * (1 - fraction) / 10_000)
    assert np.abs(mask.mean(axis=(0, 1)) - fraction).max() <= limit


@pytest.mark.parametrize("generator", GENERATORS)
def test_every_generator_gives_rates_of_its_rank(generator):
    rates = ztpdist.simulate((12, 9), rank=3, generator=generator).rates()
    assert rates.min() >= 0
    assert np.linalg.matrix_rank(rates) == 3


def test_runs_have_their_length_and_fibres_are_lost_whole():
    mask = ztpdist.simulate((3, 4000), fraction=0.6, sampling={"use": "runs", "length": 7}).mask
    stretches = [[(kept, len([*run])) for kept, run in itertools.groupby(row)] for row in mask]
    assert {length for row in stretches for kept, length in row[1:-1] if not kept} == {7}
    assert mask.mean() == pytest.approx(0.6, abs=0.03)

    mask = ztpdist.simulate((5, 6, 4), fraction=0.6, sampling={"use": "fibres", "mode": 1}).mask
    assert sorted(mask.sum(axis=1).ravel()) == [0] * 8 + [6] * 12


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("closed_form", [True, False])
def test_every_distribution_is_a_noise_with_its_own_probabilities(name, closed_form):
    family = FAMILIES[name]
    options = {parameter.name: 0.6 for parameter in family.parameters}
    drawn = ztpdist.simulate((200, 200), beta=3, alpha=3, noise={"use": name, **options})
    counts = drawn.counts
    if not closed_form:
        counts = Family.draw(family, np.random.default_rng(0), drawn.rates(), *options.values())
    chances = np.exp(-family.negative_log(3, np.arange(9), *options.values()))
    expected = np.append(chances, 1 - chances.sum()) * counts.size
    assert stats.chisquare(np.bincount(counts.ravel().clip(max=9)), expected).pvalue > 1e-3
