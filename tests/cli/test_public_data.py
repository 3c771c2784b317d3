"""Values that were computed in float64, independently of this project."""

import io

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def final_row(olo_command, write, tmp_path):
    def run(tables):
        assert (
            olo_command(
                "run", write(f'precision = "float64"\n{tables}'), "--out", tmp_path / "out"
            ).code
            == 0
        )
        return pd.read_csv(io.StringIO(olo_command("export", tmp_path / "out").out)).iloc[0]

    return run


@pytest.mark.parametrize(
    ("name", "best", "hedge"), [("nyse_o", 250.597075, 27.094890), ("djia", 1.239928, 0.810030)]
)
def test_portfolios(name, best, hedge, final_row, public_data):
    row = final_row(f"""
        stream = {{ kind = "portfolio", path = '{public_data / name}_relatives.csv.gz' }}
        learner = [{{ kind = "hedge", step_size = 0.05 }}]
    """)
    assert (np.exp(-row.loss), np.exp(row.regret - row.loss)) == pytest.approx(
        (hedge, best), abs=1e-6
    )
    assert row.regret_gap < 1e-8
    assert row.regret <= row.bound


@pytest.mark.parametrize(
    ("name", "loss", "regret"),
    [("heart_scale", 115.856478, 18.973173), ("a9a_qid_zero_based.gz", 11759.827735, 176.575103)],
)
def test_logistic_regression(name, loss, regret, final_row, public_data):
    row = final_row(f"""
        stream = {{ kind = "table", path = '{public_data / name}', loss = "logistic" }}
        domain = {{ kind = "ball", radius = 2 }}
        learner = [{{ kind = "ogd", step_size = {{ kind = "power", scale = 1, power = 0.5 }} }}]
    """)
    assert (row.loss, row.regret) == pytest.approx((loss, regret), abs=1e-6)
    assert row.regret_gap < 1e-5
    assert row.regret <= row.bound
