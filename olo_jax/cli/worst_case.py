from olo_jax.cli.cache import keep_compiled_programs
from olo_jax.cli.reporting import Formats, overhearing, report
from olo_jax.cli.run import Config, Force, Out
from olo_jax.cli.startup import importing


def worst_case(config: Config, out: Out, force: Force = False, formats: Formats = None) -> None:
    """Search for the sequence of gradients that hurts a learner most."""
    with importing():
        from olo_jax.config import run_worst_case
        from olo_jax.report.witness import SEQUENCE_FILE

    keep_compiled_programs()
    with overhearing() as warnings:
        results = run_worst_case(config, out=out, force=force, progress=True)
    report(results, out, formats, lasting=warnings)
    print(f"A `gradients` stream replays {out / SEQUENCE_FILE}, in float64 and with seed 0.")
