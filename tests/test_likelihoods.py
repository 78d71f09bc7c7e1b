"""Every likelihood, in NumPy and compiled, against scipy.stats and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ztpdist.model.counts import Counts
from ztpdist.model.likelihoods import LIKELIHOODS, RATE_SHIFT, TruncatedPoisson
from ztpdist.solve.objective import Objective
from ztpdist.solve.placement import Threads

ALL = LIKELIHOODS | {f"least{k}": TruncatedPoisson(k) for k in (2, 7, 50)}
VALUES = {"false_share": 0.3, "dispersion": 0.4, "burstiness": 1.7}
every_likelihood = pytest.mark.parametrize("likelihood", ALL.values(), ids=ALL)


def parameters_of(likelihood):
    return [VALUES[spec.name] for spec in likelihood.parameters]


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
@given(st.floats(0.3, 40), st.integers(0, 40))
def test_values_and_derivatives_match_scipy(likelihood, rate, above):
    count, parameters = likelihood.threshold + above, parameters_of(likelihood)
    point = np.array([rate, *parameters])

    def reference(at):
        return from_scipy(likelihood, at[0], count, at[1:])

    slopes = [
        (reference(point + h) - reference(point - h)) / 2e-6 for h in 1e-6 * np.eye(len(point))
    ]
    assert likelihood.negative_log(rate, count, *parameters) == pytest.approx(
        reference(point), abs=1e-8
    )
    for dtype, tolerance in ((np.float64, 1e-6), (np.float32, 2e-4)):
        value, by_rate, by_parameters = compiled(likelihood, rate, count, parameters, dtype)
        expected = [reference(point), *slopes]
        assert [value, by_rate, *by_parameters] == pytest.approx(expected, tolerance, tolerance)


@every_likelihood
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


def test_a_trusted_zero_was_not_lost():
    value = compiled(LIKELIHOODS["zip"], 2.0, 0, [0.3], trusted=np.array([True]))[0]
    assert value == pytest.approx(-np.log(0.7 * stats.poisson.pmf(0, 2)))
