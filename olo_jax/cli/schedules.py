from olo_jax.cli.cache import keep_compiled_programs
from olo_jax.cli.reporting import Formats, overhearing, report
from olo_jax.cli.run import Config, Force, Out
from olo_jax.cli.startup import importing


def schedules(config: Config, out: Out, force: Force = False, formats: Formats = None) -> None:
    """Compare step-size schedules, each at its own best rate."""
    with importing():
        from olo_jax.config import run_schedules

    keep_compiled_programs()
    with overhearing() as warnings:
        results = run_schedules(config, out=out, force=force, progress=True)
    report(results, out, formats, lasting=warnings)
