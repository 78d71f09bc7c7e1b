"""The solver against SciPy's L-BFGS-B, and its parts against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

import ztpdist
from ztpdist.data.inputs import as_counts
from ztpdist.engine.coordinates import Coordinates
from ztpdist.engine.curvature import Curvature
from ztpdist.engine.kernel.step import step
from ztpdist.engine.lbfgsb import FitProblem
from ztpdist.engine.objective import Objective
from ztpdist.engine.placement import Threads
from ztpdist.engine.stopping import Stopping
from ztpdist.model.cp import CPModel
from ztpdist.model.likelihoods import LIKELIHOODS, POISSON
from ztpdist.model.priors.gamma import Gamma

PRIORS = [None, Gamma(0.5)]


def set_up(name, prior, shape, rank, seed, generator="gamma"):
    drawn = ztpdist.simulate(shape, rank=2, generator=generator, alpha=20, fraction=0.8, seed=seed)
    likelihood = LIKELIHOODS[name]
    objective = Objective(as_counts(drawn.counts).at_least(likelihood.threshold), Threads(1))
    stack = np.random.default_rng(seed).uniform(0.5, 1.5, (sum(shape), rank))
    parameters = tuple(spec.start for spec in likelihood.parameters)
    return FitProblem(objective, likelihood, prior), stack, parameters


def as_function(problem, stack, parameters):
    shape = problem.objective.margins.shape
    coordinates = Coordinates(stack, shape, problem.likelihood, parameters, problem.prior)

    def evaluate(point):
        stack, parameters, pull_back = coordinates.unpack(point)
        return pull_back(*problem.objective(stack, problem.likelihood, parameters))

    return coordinates, evaluate


@pytest.mark.parametrize("prior", PRIORS)
@pytest.mark.parametrize("name", ["poisson", "zinb"])
def test_the_variables_pull_the_gradient_back(name, prior):
    coordinates, evaluate = as_function(*set_up(name, prior, (9, 8, 7), 3, 0))
    rng = np.random.default_rng(0)
    point = coordinates.start + rng.uniform(0, 0.3, len(coordinates.start))
    nudge = 1e-6 * rng.normal(size=len(point))
    change = evaluate(point + nudge)[0] - evaluate(point - nudge)[0]
    assert 2 * evaluate(point)[1] @ nudge == pytest.approx(change, rel=1e-5)


@given(
    st.sampled_from(["poisson", "ztp", "zip", "nb"]),
    st.sampled_from(PRIORS),
    st.sampled_from([(30, 25), (12, 11, 10), (7, 6, 6, 5)]),
    st.sampled_from([1, 2, 3]),
    st.integers(0, 99),
    st.sampled_from(["gamma", "uniform"]),
)
def test_scipy_gains_nothing_from_where_we_stop(name, prior, shape, rank, seed, generator):
    problem, stack, parameters = set_up(name, prior, shape, rank, seed, generator)
    ours = problem.solve(stack, parameters, Stopping(ftol=1e-11))
    coordinates, evaluate = as_function(problem, ours.stack, ours.parameters)
    theirs = minimize(
        evaluate, coordinates.start, jac=True, method="L-BFGS-B", bounds=coordinates.box.T
    )
    assert ours.value == pytest.approx(evaluate(coordinates.start)[0])
    assert ours.value - theirs.fun < (1e-3 if ours.status == "converged" else 1)


@pytest.mark.parametrize("shape", [(9, 7), (6, 5, 4)])
def test_the_first_step_nearly_solves_the_gauss_newton_system(shape):
    """At equal rates the weights have rank one, so only the damping sets the two apart."""
    rng, rank = np.random.default_rng(0), 2
    first = rng.uniform(0.2, 0.8, (shape[0], 1))
    stack = 30 * np.vstack([np.hstack([first, 1 - first]), np.ones((sum(shape[1:]), rank))])
    rates = CPModel.from_stack(stack, shape).dense()
    margins = Objective(as_counts(np.round(rates)), Threads(1)).margins
    jacobian = np.transpose(
        [
            (CPModel.from_stack(stack + unit.reshape(stack.shape), shape).dense() - rates).ravel()
            for unit in np.eye(stack.size)
        ]
    )
    information = jacobian.T @ (jacobian / rates.reshape(-1, 1))
    gradient = information @ rng.normal(size=stack.size) * 0.01

    coordinates = Coordinates(stack, shape, POISSON, ())
    curvature, trial = (
        Curvature(coordinates, coordinates.start, 0 * coordinates.start, margins, POISSON),
        coordinates.pack(0),
    )

    def residual():
        matrix = curvature.arguments
        memory = np.zeros((2, len(trial))), np.ones((1, 2)), 0
        packed = coordinates.pack(gradient.reshape(stack.shape))
        step()(*matrix, coordinates.box, *memory, 1.0, np.inf, coordinates.start, packed, trial)
        moved = (coordinates.unpack(trial)[0] - stack).ravel()
        return np.linalg.norm(information @ moved + gradient) / np.linalg.norm(gradient)

    by_blocks = residual()
    curvature.couple()
    assert residual() < min(0.1, by_blocks / 2)


def test_a_rank_too_wide_for_blocks_converges_too():
    problem = ztpdist.simulate((30, 30, 30), rank=45, generator="gamma", beta=30, alpha=30)
    fit = ztpdist.fit(problem.counts, 45, "poisson", reference=problem.factors, ftol=1e-6)
    assert fit.converged
    assert fit.objective < fit.reference_objective
