from typing import Any

import pandas as pd

from olo_jax.report.rates import fit_growth
from olo_jax.report.selection import Choice, Results, best_settings, mean_and_margin, spell

# What the recorder "risk" measures of the last iterate. Each has a twin, `averaged_...`.
RISKS = ("risk", "held_out_risk", "accuracy", "held_out_accuracy")
_RECORDED = ("path_length", "average_regret", *RISKS, *(f"averaged_{name}" for name in RISKS))


def summary(results: Results) -> pd.DataFrame:
    """A row for each learner and problem, at its best setting and its last round.

    `loss`, `regret` and `bound` are means over the seeds that finished, and each `_margin` is half
    a 95% interval. `regret_gap` is the largest over seeds. `exponent` and `rate` are those of
    `growth`. Risks and accuracies are there if they were recorded. `diverged`, `missing` and `runs`
    count every setting.
    """
    return pd.DataFrame(map(summary_row, best_settings(results)))


def summary_row(choice: Choice) -> dict[str, Any]:
    final, growth = choice.runs.isel(round=-1), fit_growth(choice.runs["regret"])

    def means(*names: str) -> dict[str, float]:
        return {
            column: float(value)
            for name in names
            for column, value in zip(
                (name, f"{name}_margin"), mean_and_margin(final[name]), strict=True
            )
        }

    def notes(*names: str) -> dict[str, str]:
        return {name: "; ".join(sorted(set(final[name].values) - {""})) for name in names}

    return {
        "learner": choice.learner,
        "problem": spell(choice.problem),
        "setting": spell(choice.setting),
        "round": final["round"].item(),
        **means("loss", "regret"),
        "regret_gap": float(final["regret_gap"].values.max()),
        "bound": float(mean_and_margin(final["bound"])[0]),
        **notes("bound_kind", "bound_note", "regret_note"),
        "exponent": growth.exponent,
        "exponent_margin": growth.high - growth.exponent,
        "rate": growth.rate,
        **means(*(name for name in _RECORDED if name in final)),
        "diverged": choice.diverged,
        "missing": choice.missing,
        "runs": choice.total,
    }
