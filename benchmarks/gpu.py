"""`python -m benchmarks.gpu` checks a GPU against the CPU in float64, and times it.

It stops starting new work after seven minutes. `--device cpu --quick` rehearses it without a GPU.
"""

import argparse
import functools
import itertools
import sys
import time

import jax
import numpy as np

import olo_jax as olo
from benchmarks import w2, w3, w4
from benchmarks.ball import LEARNER, Sweep
from benchmarks.timing import HEADINGS, Workload, markdown, race
from olo_jax.engine.devices import detect

SECONDS = 420
TOLERANCE = 1e-4  # Of the largest value. Ten-bit matrix products would err by more.
RUNS = [2**k for k in range(6, 21, 2)]


def games():
    learners, streams, ball = olo.learners, olo.streams, olo.domains.Ball()
    logistic = streams.Dataset("breast_cancer", loss="logistic", standardize=True, shuffle=True)
    return {
        "OGD, linear": olo.Game(LEARNER, streams.Linear(16)),
        "OGD, simplex": olo.Game(learners.OGD(0.1, olo.domains.Simplex()), streams.Experts(16)),
        "Hedge": olo.Game(learners.Hedge(0.1), streams.Experts(16)),
        "Adam, logistic": olo.Game(learners.Adam(0.01, domain=ball), logistic),
        "ONS, regression": olo.Game(
            learners.ONS(gamma=0.5, eps=1, domain=ball), streams.Regression(8)
        ),
        "Burkholder": olo.Game(
            learners.Burkholder(olo.potentials.Diagonal()), streams.Linear(8), ball
        ),
    }


def agreement(title, game, device):
    def losses(**where):
        return olo.sweep(game, seeds=8, rounds=500, checkpoints=8, **where).loss.values

    exact = losses(device="cpu", precision="float64")
    return title, np.abs(losses(device=device, layout="plain") - exact).max() / np.abs(exact).max()


def crossover(device, sizes, rounds):
    for runs in sizes:
        sweep = Sweep(seeds=runs // 64, rounds=rounds)
        contestants = {
            f"olo, {device}": functools.partial(sweep.ours, device=device, layout="plain"),
            "olo, tuned for the CPU": functools.partial(sweep.ours, device="cpu"),
        }
        if runs <= 2**16:  # It keeps every round's loss.
            contestants["plain JAX"] = sweep.plain
        yield Workload(f"W1, {runs:,} runs", sweep.steps, contestants)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="gpu")
    parser.add_argument("--quick", action="store_true")
    device, quick = vars(parser.parse_args()).values()
    began, hardware = time.monotonic(), detect(device)
    print(f"{hardware.devices} x {jax.devices(device)[0].device_kind}, JAX {jax.__version__}\n")

    chosen = list(games().items())[: 1 if quick else None]
    errors = dict(agreement(title, game, device) for title, game in chosen)
    rows = [[title, f"{error:.1e}"] for title, error in errors.items()]
    print(markdown([["Game", "Error against the CPU in float64"], *rows]), end="\n\n", flush=True)

    rows, overtakes = [HEADINGS], None
    sizes = RUNS[:1] if quick else RUNS
    workloads = crossover(device, sizes, 100 if quick else 1000)
    if not quick:
        workloads = itertools.chain(
            workloads, w2.workloads(peers=False), w3.workloads(), w4.workloads()
        )
    for runs, workload in itertools.zip_longest(sizes, workloads):
        if time.monotonic() - began > SECONDS:
            print(f"Out of time before {workload.title}.\n")
            break
        with jax.default_matmul_precision("highest"):
            rows += (timed := race(workload, repeats=2))
        if runs and not overtakes and float(timed[1][HEADINGS.index("Time / ours")]) > 1:
            overtakes = runs
    print(markdown(rows), end="\n\n")
    print(f"It overtakes the CPU at {overtakes:,} runs." if overtakes else "The CPU stays ahead.")
    if failed := [title for title, error in errors.items() if not error <= TOLERANCE]:
        sys.exit(f"These disagree with the CPU: {', '.join(failed)}.")


if __name__ == "__main__":
    try:
        main()
    except olo.InputError as error:
        sys.exit(f"error: {error}")
