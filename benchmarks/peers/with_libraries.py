"""One run of logistic regression in river and in Vowpal Wabbit, with steps scale / t^power."""

import math
import tempfile
from pathlib import Path

import vowpalwabbit
from river import linear_model, optim


def in_river(features, labels, scale, power, adam):
    rows = [dict(enumerate(row)) for row in features.tolist()]

    def run():
        steps = optim.schedulers.InverseScaling(scale, power)
        optimizer = optim.Adam(steps) if adam else optim.SGD(steps)
        model, loss = linear_model.LogisticRegression(optimizer, intercept_lr=0), 0.0
        for row, label in zip(rows, (labels > 0).tolist(), strict=True):
            loss -= math.log(model.predict_proba_one(row)[label])
            model.learn_one(row, label)
        return loss

    return run


def in_vowpal_wabbit(features, labels, scale, power):
    """From its binary cache file, which the first call writes: its fastest way."""
    folder = tempfile.TemporaryDirectory()
    lines = (
        f"{label:g} | {' '.join(f'{i}:{x:.9g}' for i, x in enumerate(row))}\n"
        for label, row in zip(labels, features, strict=True)
    )
    Path(folder.name, "rows").write_text("".join(lines))

    def run():
        options = f"--sgd -l {scale} --power_t {power} --noconstant --loss_function logistic"
        model = vowpalwabbit.Workspace(f"--quiet -c -d {folder.name}/rows {options}")
        loss = model.get_sum_loss()
        model.finish()
        return loss

    return run
