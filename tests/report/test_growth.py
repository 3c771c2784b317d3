import numpy as np
import pytest
import xarray as xr
from scipy import stats

import olo_jax as olo
from olo_jax.report.rates import fit_growth

ROUNDS = np.unique(np.geomspace(1, 10_000, 64).round()).astype(int)
LATE = ROUNDS >= 100


def fit(curves, **options):
    regret = xr.DataArray(np.atleast_2d(curves), {"round": ROUNDS}, ("seed", "round"))
    return fit_growth(regret, **options)


def walks(rng, seeds, dim=4):
    """The norms of random walks, whose mean is exactly proportional to sqrt(n)."""
    steps = rng.normal(size=(seeds, dim, len(ROUNDS))) * np.sqrt(np.diff(ROUNDS, prepend=0))
    return np.linalg.norm(steps.cumsum(-1), axis=1)


@pytest.mark.parametrize(
    ("curve", "rate"),
    [
        (np.log(ROUNDS), "log n"),
        (np.log(ROUNDS / 80), "log n"),  # Its exponent is near 1/2.
        (np.sqrt(ROUNDS), "sqrt(n)"),
        (100 + np.sqrt(ROUNDS), "sqrt(n)"),  # Its exponent is that of log n.
        (50 + ROUNDS / 20, "n"),
        (ROUNDS**0.75, "unclear"),
        (np.where(ROUNDS < 7000, 10.0, 30.0), "unclear"),
        (3 - 1 / ROUNDS, "flat"),
    ],
)
def test_rates_are_told_apart_whatever_their_offsets(curve, rate):
    assert fit(curve).rate == rate


def test_a_power_is_recovered_from_the_rounds_asked_for():
    curve = np.where(ROUNDS < 1000, ROUNDS / 1000, (ROUNDS / 1000) ** 0.3)
    found = fit(curve, since=1000)
    assert found.exponent == pytest.approx(0.3)
    assert np.isnan([found.low, found.high]).all()  # One seed gives no interval.


def test_the_interval_covers_where_the_regressions_own_does_not():
    rng, ours, theirs, rates = np.random.default_rng(0), [], [], []
    for _ in range(200):
        curves = walks(rng, 16)
        found = fit(curves)
        line = stats.linregress(np.log(ROUNDS[LATE]), np.log(curves.mean(0)[LATE]))
        ours.append(found.low <= 0.5 <= found.high)
        theirs.append(abs(line.slope - 0.5) <= 2 * line.stderr)
        rates.append(found.rate)
    assert 0.92 <= np.mean(ours) <= 0.99
    assert np.mean(theirs) < 0.6
    assert set(rates) <= {"sqrt(n)", "unclear"}
    assert rates.count("sqrt(n)") > 150


def test_thousands_of_seeds_narrow_the_interval_as_they_should():
    rng = np.random.default_rng(1)
    few, many = fit(walks(rng, 256)), fit(walks(rng, 4096))
    assert (few.high - few.low) / (many.high - many.low) == pytest.approx(4, rel=0.2)


def test_seeds_with_negative_regret_stay_in_the_mean():
    curves = np.sqrt(ROUNDS) + np.array([[20], [-20]] * 32)
    assert (curves[1, LATE] < 0).any()
    assert fit(curves).exponent == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("curves", "options", "note"),
    [
        (np.sqrt(ROUNDS) - 20, {}, "not positive"),
        ([ROUNDS, np.where(ROUNDS > 5000, np.nan, ROUNDS)], {}, "missing"),
        (ROUNDS, {"since": 8000}, "4 checkpoints"),
    ],
)
def test_no_checkpoint_or_seed_is_dropped_to_get_an_exponent(curves, options, note):
    found = fit(curves, **options)
    assert np.isnan(found.exponent)
    assert note in found.note


def test_each_prefix_is_measured_against_its_own_best_point():
    game = olo.Game(olo.learners.OGD(0.0, olo.domains.Ball()), olo.streams.Linear(dim=16))
    result = olo.sweep(game, {"stream.mean": [0.0, 1.0]}, seeds=16, rounds=10_000)
    noise, drift = olo.report.growth(result).itertuples()
    assert (noise.problem, noise.rate, drift.rate) == ("stream.mean = 0", "sqrt(n)", "n")
    # Against the last round's best point, the regret of every prefix would grow like n.
    assert 0.45 < noise.low < 0.5 < noise.high < 0.55
    assert drift.exponent == pytest.approx(1, abs=0.01)
