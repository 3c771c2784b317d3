from olo_jax.cli.cache import keep_compiled_programs
from olo_jax.cli.plot import write_figures
from olo_jax.cli.run import Config, Force, Out


def schedules(config: Config, out: Out, force: Force = False) -> None:
    """Compare step-size schedules, each at its own best rate."""
    from olo_jax.config import run_schedules
    from olo_jax.report.ranking_text import print_ranking

    keep_compiled_programs()
    results = run_schedules(config, out=out, force=force, progress=True)
    print_ranking(results)
    write_figures(results, out)
