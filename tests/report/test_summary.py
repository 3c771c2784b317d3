import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import olo_jax as olo


@pytest.fixture(scope="module")
def result():
    game = olo.Game(olo.learners.OGD(0.1, olo.domains.Ball()), olo.streams.Linear(dim=2, mean=0.5))
    return olo.sweep(
        game, {"learner.step_size": [1e-4, 0.1], "stream.noise": [0.5, 1]}, seeds=6, rounds=200
    )


def test_each_problem_gets_its_best_setting_and_an_interval(result):
    table = olo.report.summary(result)
    assert table.problem.tolist() == ["stream.noise = 0.5", "stream.noise = 1"]
    assert table.setting.tolist() == ["step_size.scale = 0.1"] * 2
    regrets = result.regret.values[1, 0, :, -1]
    interval = stats.ttest_1samp(regrets, 0).confidence_interval()
    assert table.regret[0] + table.regret_margin[0] == pytest.approx(interval.high)


def test_the_figure_draws_the_bound_and_keeps_negative_regret(result):
    ax = olo.report.plot_regret(result.assign(regret=result.regret - 5))
    regret, bound = (line.get_ydata() for line in ax.lines[:2])
    np.testing.assert_allclose(regret, result.regret.values[1, 0].mean(0) - 5)
    np.testing.assert_allclose(bound, result.bound.values[1, 0].mean(0))
    assert ax.get_ylim()[0] < regret.min() < 0
    pyplot.close(ax.figure)
