import pandas as pd

from olo_jax.report.selection import Results, best_settings, mean_and_margin, spell


def summary(results: Results) -> pd.DataFrame:
    """A row for each learner and problem, at its best setting and its last round.

    `loss`, `regret` and `bound` are means over seeds, and each `_margin` is half a 95% interval.
    `regret_gap` is the largest over seeds. `diverged` and `runs` count every setting.
    """
    rows = []
    for choice in best_settings(results):
        final = choice.runs.isel(round=-1)
        row = {
            "learner": choice.learner,
            "problem": spell(choice.problem),
            "setting": spell(choice.setting),
            "round": final["round"].item(),
        }
        for name in ("loss", "regret"):
            row[name], row[f"{name}_margin"] = map(float, mean_and_margin(final[name]))
        row["regret_gap"] = float(final["regret_gap"].values.max())
        row["bound"] = float(mean_and_margin(final["bound"])[0])
        for name in ("bound_kind", "bound_note", "regret_note"):
            row[name] = "; ".join(sorted(set(final[name].values) - {""}))
        rows.append(row | {"diverged": choice.diverged, "runs": choice.total})
    return pd.DataFrame(rows)
