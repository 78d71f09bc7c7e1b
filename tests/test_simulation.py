import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import ztpdist
from ztpdist.model import samplings
from ztpdist.model.samplings import Grid, Omega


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
    firsts = [Omega(Grid((7, 4)), 0.25, "exact", seed).chunk_counts[0, 0] for seed in range(4000)]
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
