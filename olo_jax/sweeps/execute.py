"""Runs the chunks of one or more plans on all the cores."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import xarray as xr

from olo_jax.engine.layout import threads
from olo_jax.engine.memo import Memo
from olo_jax.regret import Best
from olo_jax.sweeps.chunks import Chunk, Worker
from olo_jax.sweeps.plan import Plan
from olo_jax.sweeps.progress import progress_bar
from olo_jax.sweeps.results import Results


def execute(plans: Mapping[str, Plan], *, progress: bool) -> dict[str, xr.Dataset]:
    """The results of each named plan. Plans that meet the same stream share its comparators."""
    solved: Memo[Best] = Memo(4096)
    results = {name: Results(name, plan) for name, plan in plans.items()}

    def work(name: str, worker: Worker, chunk: Chunk) -> int:
        outcome = worker.compute(chunk)
        results[name].add(outcome)
        return len(np.unique(chunk.rows)) * len(np.unique(chunk.columns)) * worker.group.rounds

    workers = [
        (name, Worker(group, plan.options, solved))
        for name, plan in plans.items()
        for group in plan.groups
    ]
    # Taking the groups in turn lets their programs compile side by side.
    queues = [[(name, worker, chunk) for chunk in worker.chunks()] for name, worker in workers]
    jobs = [queue[0] for queue in queues] + [job for queue in queues for job in queue[1:]]
    pool = ThreadPoolExecutor(threads())
    try:
        with progress_bar(sum(plan.steps for plan in plans.values()), shown=progress) as advance:
            for done in as_completed([pool.submit(work, *job) for job in jobs]):
                advance(done.result())
    finally:
        pool.shutdown(cancel_futures=True)
    datasets = {name: result.dataset() for name, result in results.items()}
    for result in results.values():
        result.warn()
    return datasets
