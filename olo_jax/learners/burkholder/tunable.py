"""What the doubling trick asks of a learner."""

from typing import Any, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp

from olo_jax.core import Learner, Scalar, TradeOff
from olo_jax.core.numerics import safe_divide
from olo_jax.errors import InputError
from olo_jax.learners.hedge import Hedge
from olo_jax.learners.ogd import OGD
from olo_jax.schedules import Constant


@runtime_checkable
class Tunable(Protocol):
    def with_eta(self, eta: Scalar) -> Any:
        """The learner with this eta."""

    def trade_off(self, state: Any) -> TradeOff | None:
        """How its bound depends on eta, over the rounds since it last started."""

    def restart(self, state: Any) -> Any:
        """A state that has forgotten those rounds, but not the assumptions that they broke."""


class _ConstantSteps(NamedTuple):
    """OGD or Hedge, with eta as its step size."""

    learner: OGD | Hedge

    def with_eta(self, eta: Scalar) -> OGD | Hedge:
        return self.learner.evolve(step_size=Constant().evolve(scale=eta))

    def trade_off(self, state: Any) -> TradeOff:
        squares = safe_divide(state.paid.value, self.learner.step_size(0))
        if isinstance(self.learner, Hedge):
            return TradeOff(-2 * jnp.log(state.prior.min()), squares / 4)
        return TradeOff(self.learner.domain.diameter(state.point.size) ** 2, squares)

    def restart(self, state: Any) -> Any:
        return self.learner.init(state.prior if isinstance(self.learner, Hedge) else state.point)


def tunable(learner: Learner) -> Tunable:
    if isinstance(learner, Tunable):
        return learner
    if not isinstance(learner, OGD | Hedge):
        raise no_trade_off(learner)
    if not learner.domain.bounded:
        raise InputError("inner needs a bounded domain of its own, such as a ball.")
    return _ConstantSteps(learner)


def no_trade_off(learner: Learner) -> InputError:
    name = type(getattr(learner, "potential", learner)).__name__
    return InputError(
        f'{name} has no eta to tune. Double "ogd", "hedge", or "burkholder" with the potential '
        '"quadratic", "experts" or "matrix".'
    )
