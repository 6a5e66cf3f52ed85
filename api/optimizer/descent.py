"""Gradient descent, and its variants that keep no running mean of the gradient."""

from __future__ import annotations

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import creation
from oarlock.eager.ops.arithmetic import select
from oarlock.optimizer.lr import LRScheduler
from oarlock.optimizer.optimizer import (
    Clip,
    Decay,
    Optimizer,
    Parameters,
    Rate,
    Settings,
    State,
    StateSpec,
)


class SGD(Optimizer):
    """Steps against the gradient."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip)
        self._multi_precision = multi_precision

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        return weight - gradient * rate, {}


class Momentum(Optimizer):
    """Steps against a velocity, which decays by `momentum` and gains the gradient."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            momentum=momentum,
            use_nesterov=use_nesterov,
            rescale_grad=rescale_grad,
        )
        self._multi_precision = multi_precision

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"velocity": (0,)}

    def _penalised(
        self, parameter: Tensor, weight: Tensor, gradient: Tensor, group: Settings
    ) -> Tensor:
        scaled = gradient if group["rescale_grad"] == 1 else gradient * group["rescale_grad"]
        return super()._penalised(parameter, weight, scaled, group)

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        velocity = state["velocity"] * group["momentum"] + gradient
        direction = gradient + velocity * group["momentum"] if group["use_nesterov"] else velocity
        return weight - direction * rate, {"velocity": velocity}


class Adagrad(Optimizer):
    """Divides each step by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        learning_rate: Rate,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            epsilon=epsilon,
            initial_accumulator_value=initial_accumulator_value,
        )

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"moment": (group["initial_accumulator_value"],)}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        moment = state["moment"] + gradient * gradient
        return weight - gradient * rate / (moment.sqrt() + group["epsilon"]), {"moment": moment}


def running_mean(mean: Tensor, value: Tensor, decay: float) -> Tensor:
    """Return an exponential moving average after one more value."""
    return mean * decay + value * (1 - decay)


class Adadelta(Optimizer):
    """Scales each step by the ratio of the recent sizes of steps and of gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate, parameters, weight_decay, grad_clip, epsilon=epsilon, rho=rho
        )

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"_avg_squared_grad": (0,), "_avg_squared_update": (0,)}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        rho, epsilon, steps = group["rho"], group["epsilon"], state["_avg_squared_update"]
        squares = running_mean(state["_avg_squared_grad"], gradient * gradient, rho)
        step = ((steps + epsilon) / (squares + epsilon)).sqrt() * gradient
        steps = running_mean(steps, step * step, rho)
        return weight - step * rate, {"_avg_squared_grad": squares, "_avg_squared_update": steps}


class RMSProp(Optimizer):
    """Divides each step by the gradient's recent root mean square, or if `centered` deviation."""

    def __init__(
        self,
        learning_rate: Rate,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            parameters,
            weight_decay,
            grad_clip,
            rho=rho,
            epsilon=epsilon,
            momentum=momentum,
            centered=centered,
        )

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"momentum": (0,), "mean_square": (0,), "mean_grad": (0,)}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        spread = running_mean(state["mean_square"], gradient * gradient, group["rho"])
        new = {"mean_square": spread}
        if group["centered"]:
            new["mean_grad"] = running_mean(state["mean_grad"], gradient, group["rho"])
            spread = spread - new["mean_grad"] ** 2
        step = gradient * rate / (spread + group["epsilon"]).sqrt()
        new["momentum"] = state["momentum"] * group["momentum"] + step
        return weight - new["momentum"], new


class ASGD(Optimizer):
    """Steps against the mean of the last `batch_num` gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        batch_num: int = 1,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if batch_num is None or batch_num < 1:
            raise ValueError(f"batch_num must be at least 1, not {batch_num}.")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, batch_num=batch_num)
        self._multi_precision = multi_precision

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"d": (0,), "y": (0, [group["batch_num"], *parameter.shape]), "m": (0, (), "int64")}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        count = group["batch_num"]
        slots = creation.arange(count).to(weight.place).reshape([count] + [1] * weight.ndim)
        is_oldest, steps = slots == state["m"] % count, state["m"] + 1
        total = state["d"] - select(is_oldest, state["y"], 0).sum(0) + gradient
        new = {"d": total, "y": select(is_oldest, gradient, state["y"]), "m": steps}
        return weight - total * rate / steps.clip(max=count), new


class Rprop(Optimizer):
    """Steps by the gradient's sign; a step grows while the sign holds, and shrinks if it turns."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        learning_rate_range: tuple[float, float] = (1e-5, 50),
        parameters: Parameters = None,
        etas: tuple[float, float] = (0.5, 1.2),
        grad_clip: Clip = None,
        multi_precision: bool = False,
        name: str | None = None,
    ) -> None:
        if isinstance(learning_rate, LRScheduler):
            raise TypeError("Rprop adapts its own rates. Give the first one as a number.")
        if not 0 < learning_rate_range[0] <= learning_rate <= learning_rate_range[1]:
            raise ValueError(f"The learning rate must lie in {learning_rate_range}, above 0.")
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"Rprop needs 0 < etas[0] < 1 < etas[1], not {etas}.")
        super().__init__(
            learning_rate,
            parameters,
            None,
            grad_clip,
            learning_rate_range=learning_rate_range,
            etas=etas,
        )
        self._multi_precision, self._first_rate = multi_precision, learning_rate

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {
            "prevs": (0,),
            "learning_rates": (self._first_rate * group.get("learning_rate", 1),),
        }

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        trend, rates = gradient * state["prevs"], state["learning_rates"]
        shrink, grow = group["etas"]
        rates = select(trend > 0, rates * grow, select(trend < 0, rates * shrink, rates))
        rates = rates.clip(*group["learning_rate_range"])
        gradient = select(trend < 0, 0, gradient)
        return weight - gradient.sign() * rates, {"prevs": gradient, "learning_rates": rates}
