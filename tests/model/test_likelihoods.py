"""Every family, dropout and prior by what it must obey, and ours against scipy.stats and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ztpdist.data.counts import Counts
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.model.dropouts.truncated import Truncated
from ztpdist.model.families import FAMILIES
from ztpdist.model.likelihoods import LIKELIHOODS, POISSON, RATE_SHIFT, Likelihood
from ztpdist.model.priors import PRIORS

TRUNCATED = {f"least{k}": Likelihood(POISSON.family, Truncated(k)) for k in (2, 7, 50)}
ALL = LIKELIHOODS | TRUNCATED
WITH_REFERENCE = ["poisson", "nb", "bnb", "zip", "zinb", "zibnb", "ztp", "ztnb", *TRUNCATED]
VALUES = {"false_share": 0.3, "dispersion": 0.4, "burstiness": 1.7}
every_likelihood = pytest.mark.parametrize("likelihood", ALL.values(), ids=ALL)
every_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))
with_reference = pytest.mark.parametrize(
    "likelihood", [ALL[name] for name in WITH_REFERENCE], ids=WITH_REFERENCE
)


def parameters_of(part):
    return [VALUES.get(spec.name, spec.start) for spec in part.parameters]


def from_scipy(likelihood, rate, count, parameters):
    named = likelihood.named(parameters)
    law = stats.poisson(rate)
    if extra := named.get("dispersion", 0) * rate + named.get("burstiness", 0):
        law = stats.nbinom(rate / extra, 1 / (1 + extra))
    lost = named.get("false_share", 0)
    chance = (1 - lost) * law.pmf(count) + lost * (count == 0)
    return -np.log(chance / law.sf(likelihood.threshold - 1))


def from_mpmath(likelihood, rate, count, parameters):
    named = likelihood.named(parameters)
    extra = named.get("dispersion", 0) * rate + named.get("burstiness", 0)

    def mass(x):
        if not extra:
            return mp.exp(-rate) * rate**x / mp.factorial(x)
        size = rate / extra
        return mp.binomial(x + size - 1, x) * extra**x / (1 + extra) ** (x + size)

    lost, least = named.get("false_share", 0), likelihood.threshold
    tail = 1 - sum(map(mass, range(least)))
    if least > 1 and rate < least:
        tail = mp.gammainc(least, 0, rate, regularized=True)
    return -mp.log(((1 - mp.mpf(lost)) * mass(count) + lost * (count == 0)) / tail)


def compiled(likelihood, rate, count, parameters, dtype=np.float64, **states):
    cell = Counts((1, 1), np.zeros((2, 1), np.int32), np.array([float(count)]), False, **states)
    stack = np.array([[rate - RATE_SHIFT], [1.0]])
    value, gradient, by = Objective(cell, Threads(1))(stack, likelihood, parameters, dtype)
    return value, gradient[0, 0], by


@every_likelihood
@pytest.mark.parametrize("rate", [0.2, 3, 25])
def test_probabilities_sum_to_one(likelihood, rate):
    counts = np.arange(likelihood.threshold, 3000)
    losses = likelihood.negative_log(rate, counts, *parameters_of(likelihood))
    assert np.exp(-losses).sum() == pytest.approx(1, abs=1e-7)


@every_family
@pytest.mark.parametrize("rate", [0.2, 3, 25])
def test_moments_and_quantiles_follow_from_the_probabilities(family, rate):
    counts, parameters = np.arange(3000), parameters_of(family)
    mass = np.exp(-family.negative_log(rate, counts, *parameters))
    law = stats.rv_discrete(values=(counts, mass / mass.sum()))
    assert law.mean() == pytest.approx(rate, rel=1e-6)
    extra = family.overdispersion(np.array([rate], float), *parameters)
    assert rate * (1 + extra) == pytest.approx(law.var(), rel=1e-2)
    assert family.chance_of_zero(rate, *parameters) == pytest.approx(law.pmf(0))
    levels = [0.05, 0.5, 0.95]
    assert family.quantiles(rate, levels, *parameters) == pytest.approx(law.ppf(levels), abs=1)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("poisson", stats.poisson),
        ("nb", lambda rate: stats.nbinom(1 / 0.4, 1 / (1 + 0.4 * rate))),
        ("bnb", lambda rate: stats.nbinom(rate / 1.7, 1 / 2.7)),
    ],
)
def test_quantiles_of_many_rates_match_scipy(name, law):
    rates, family = np.exp(np.random.default_rng(0).uniform(-9, 14, 5000)), FAMILIES[name]
    found = family.quantiles(rates, [0.05, 0.95], *parameters_of(family))
    expected = np.array(law(rates).interval(0.9))
    assert np.array_equal(found[expected < 50], expected[expected < 50])
    assert found == pytest.approx(expected, rel=1e-3, abs=1)


@pytest.mark.parametrize("kind", PRIORS.values(), ids=list(PRIORS))
def test_a_prior_ignores_scale_and_knows_its_gradient(kind):
    rng, sizes = np.random.default_rng(0), np.array([5, 4])
    logs, step = rng.normal(size=(2, 9, 3))

    def penalty(logs):
        return kind(2.0).penalty(np.exp(logs), logs, sizes)

    here, rescaled = penalty(logs), logs + np.repeat(rng.normal(size=(2, 3)), sizes, axis=0)
    assert penalty(rescaled).value == pytest.approx(here.value)
    slope = (penalty(logs + 1e-6 * step).value - penalty(logs - 1e-6 * step).value) / 2e-6
    assert np.sum((here.by_stack * np.exp(logs) + here.by_logs) * step) == pytest.approx(slope)


@with_reference
@given(st.floats(0.3, 40), st.integers(0, 40))
def test_values_match_scipy(likelihood, rate, above):
    count, parameters = likelihood.threshold + above, parameters_of(likelihood)
    expected = from_scipy(likelihood, rate, count, parameters)
    assert likelihood.negative_log(rate, count, *parameters) == pytest.approx(expected, abs=1e-8)


@every_likelihood
@given(st.floats(0.3, 40), st.integers(0, 40))
def test_compiled_values_and_derivatives_match_differences(likelihood, rate, above):
    count, parameters = likelihood.threshold + above, parameters_of(likelihood)
    point = np.array([rate, *parameters])

    def reference(at):
        return likelihood.negative_log(at[0], count, *at[1:])

    slopes = [
        (reference(point + h) - reference(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))
    ]
    for dtype, tolerance in ((np.float64, 1e-6), (np.float32, 2e-4)):
        value, by_rate, by_parameters = compiled(likelihood, rate, count, parameters, dtype)
        expected = [reference(point), *slopes]
        assert [value, by_rate, *by_parameters] == pytest.approx(expected, tolerance, tolerance)


@with_reference
@pytest.mark.parametrize("rate", [1e-12, 1e-9, 1e-5, 0.049, 0.051, 1, 30, 800, 1e6, 1e9])
def test_extremes_match_mpmath(likelihood, rate):
    parameters, least = parameters_of(likelihood), likelihood.threshold
    for count in {least, least + 1, least + 5, max(round(rate), least), 2**31}:
        with mp.workdps(120):

            def exact(at, count=count):
                return from_mpmath(likelihood, at, count, [*map(mp.mpf, parameters)])

            value, slope = (
                float(exact(mp.mpf(rate))),
                float(mp.diff(exact, mp.mpf(rate), h=mp.mpf(10) ** -40)),
            )
        # A heavy tail makes the value a small difference of terms as large as the count.
        slack = 1e-8 + 1e-14 * count if parameters or least > 1 else 0
        assert likelihood.negative_log(rate, count, *parameters) == pytest.approx(
            value, 1e-9, slack
        )
        if rate > RATE_SHIFT:
            got = compiled(likelihood, rate, count, parameters)
            assert got[0] == pytest.approx(value, 1e-9, slack)
            assert got[1] == pytest.approx(slope, 1e-7, 1e-9)


@every_likelihood
def test_exposure_multiplies_the_rate(likelihood):
    arguments = (likelihood.threshold + 2, parameters_of(likelihood))
    plain = compiled(likelihood, 6.0, *arguments)
    exposed = compiled(likelihood, 2.0, *arguments, exposure=np.array([3.0]))
    assert exposed[:2] == pytest.approx((plain[0], 3 * plain[1]))


def test_a_trusted_zero_was_never_at_risk():
    value = compiled(LIKELIHOODS["zip"], 2.0, 0, [0.3], trusted=np.array([True]))[0]
    assert value == pytest.approx(-stats.poisson.logpmf(0, 2))
