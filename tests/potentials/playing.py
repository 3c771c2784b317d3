"""Plays a learner on given rounds, with far less to compile than a sweep."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from olo_jax import costs
from olo_jax.core import Problem, Round

# Each of these nearly halves the time to compile. The second is not known to outlive JAX 0.10.
_OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False
quick_jit = functools.partial(jax.jit, compiler_options=_OPTIONS)


class Played(NamedTuple):
    """Each array has a row for each round, and tells of the end of that round."""

    actions: np.ndarray
    slopes: np.ndarray
    loss: np.ndarray
    records: dict[str, np.ndarray]
    bound: np.ndarray
    checks: dict[str, np.ndarray]
    states: Any

    def failed(self, index=-1):
        """The assumptions that had failed by a round."""
        return [reason for reason, held in self.checks.items() if not held[index]]


def play(learner, features, labels=None, comparator=0.0, loss=costs.Linear, seed=0):
    """With `labels`, the rounds are examples. Without, `features` are the gradients."""
    features = np.asarray(features, float)
    comparator = np.broadcast_to(np.asarray(comparator, float), features[0].size)
    losses = None if labels is None else loss(np.asarray(labels, float))
    return jax.device_get(_play(learner, features, losses, comparator, seed))


@quick_jit
def _play(learner, features, losses, comparator, seed):
    rounds, dim = len(features), comparator.size
    if losses is None:
        problem = Problem(dim, rounds, None, costs.Quadratic(features[0]))
    else:
        first = costs.LinearModel(features[0].ravel(), jax.tree.map(lambda y: y[0], losses))
        problem = Problem(dim, rounds, features[0], first)
    learner = learner.bind(problem)

    def one_round(state, drawn):
        x, loss = drawn
        context, cost = (None, costs.Quadratic(x)) if loss is None else (x, loss)
        action = learner.predict(state, context)
        value, slope = cost.value_and_grad(action)
        state = learner.update(state, slope, Round(context, action, cost, value))
        guarantee = learner.guarantee(state, comparator)
        verdict = (jnp.nan, {}) if guarantee is None else (guarantee.bound, guarantee.checks)
        return state, Played(action, slope, value, learner.certificate(state), *verdict, state)

    origin = jnp.zeros(dim)
    start = origin + learner.start if learner.start is not None else learner.domain.project(origin)
    state = learner.init(start, jax.random.key(seed))
    played = jax.lax.scan(one_round, state, (features, losses))[1]
    return played._replace(loss=jnp.cumsum(played.loss))
