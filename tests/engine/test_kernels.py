"""The blocked objective against dense NumPy and scipy.stats, for every layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ztpdist.data.counts import Counts
from ztpdist.data.inputs import as_counts
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import LIKELIHOODS, POISSON

shapes = st.lists(st.integers(1, 9), min_size=1, max_size=4).flatmap(
    lambda rest: st.integers(2, 90).flatmap(lambda long: st.permutations([long, *rest]))
)


def dense_rates(stack, shape):
    factors = np.split(stack, np.cumsum(shape)[:-1])
    operands = [x for mode, factor in enumerate(factors) for x in (factor, [mode, len(shape)])]
    return np.einsum(*operands, list(range(len(shape))))


def reference(stack, counts, truncated):
    rates = dense_rates(stack, counts.shape) + 1e-10
    used = counts > 0 if truncated else counts >= 0
    log = stats.poisson.logpmf(counts[used], rates[used])
    return -(log - truncated * stats.poisson.logsf(0, rates[used])).sum()


@given(
    shapes,
    st.sampled_from([1, 3, 8, 11, 17]),
    st.sampled_from([0.03, 0.3, 3]),
    st.sampled_from([0, 0.2, 0.9]),
    st.booleans(),
    st.integers(0, 99),
)
def test_value_and_gradient(shape, rank, level, unknown, truncated, seed):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(level, shape).astype(float)
    counts[rng.random(shape) < unknown] = np.nan
    counts.flat[0] = 2
    likelihood = LIKELIHOODS["ztp"] if truncated else POISSON
    objective = Objective(as_counts(counts).at_least(likelihood.threshold), Threads(1))
    stack, direction = rng.uniform(0.3, 1, (2, sum(shape), rank))

    exact = objective(stack, likelihood)
    assert exact.value == pytest.approx(reference(stack, counts, truncated), rel=1e-10)
    up, down = (reference(stack + h * direction, counts, truncated) for h in (1e-5, -1e-5))
    assert np.sum(exact.gradient * direction) == pytest.approx(
        (up - down) / 2e-5, rel=1e-5, abs=1e-4
    )

    single = objective(stack, likelihood, dtype=np.float32)
    assert single.value == pytest.approx(exact.value, rel=1e-5)
    assert np.abs(single.gradient - exact.gradient).max() < 1e-4 * (
        1 + np.abs(exact.gradient).max()
    )


@pytest.mark.parametrize("level", [0.3, 2])
def test_many_shards_sum_to_the_whole_whatever_the_threads(level):
    rng = np.random.default_rng(0)
    counts = rng.poisson(level, (60, 400, 70)).astype(float)
    stack = rng.uniform(0.3, 1, (530, 3))
    one, three = (Objective(as_counts(counts), Threads(n)) for n in (1, 3))
    assert len(one.margins.shard_spans(1, False)) > 1
    assert one(stack, POISSON).value == pytest.approx(reference(stack, counts, False), rel=1e-11)
    assert np.array_equal(one(stack, POISSON).gradient, three(stack, POISSON).gradient)


def test_a_shape_past_64_bits_costs_only_its_cells():
    rng, shape = np.random.default_rng(1), (20_000,) * 5
    counts = Counts(shape, rng.integers(0, 20_000, (5, 3000)), rng.integers(1, 5, 3000))
    model = CPModel.from_stack(rng.uniform(0.5, 1, (100_000, 2)), shape)
    rates = model.at(counts.coords) + 1e-10
    expected = np.sum(stats.poisson.logsf(0, rates) - stats.poisson.logpmf(counts.values, rates))
    objective = Objective(counts.at_least(1), Threads(1))
    assert objective(model.stack(), LIKELIHOODS["ztp"]).value == pytest.approx(expected)
