import olo_jax as olo
from examples import digits


def test_coin_betting_trains_the_example_s_network_untuned(monkeypatch):
    monkeypatch.setattr(digits, "STEPS", 400)
    monkeypatch.setattr(digits, "SEEDS", 1)
    assert digits.train(olo.optimizers.kt(), digits.splits())["accuracy"] > 85
