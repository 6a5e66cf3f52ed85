"""Adam and its relatives, which keep running means of the gradient and of its size."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.norms import joint_norm
from oarlock.optimizer.descent import running_mean
from oarlock.optimizer.optimizer import (
    Clip,
    Decay,
    Optimizer,
    Parameters,
    Rate,
    Settings,
    State,
    StateSpec,
    require_fraction,
)


class _Moments(Optimizer):
    """An optimizer with the settings `beta1`, `beta2` and `epsilon`."""

    def __init__(
        self,
        learning_rate: Rate,
        beta1: float | Tensor,
        beta2: float | Tensor,
        epsilon: float | Tensor,
        *common: Any,
        **settings: Any,
    ) -> None:
        require_fraction(beta1=beta1, beta2=beta2)
        for name, value in (("learning_rate", learning_rate), ("epsilon", epsilon)):
            if isinstance(value, (int, float)) and value < 0:
                raise ValueError(f"{name} cannot be negative, but is {value}.")
        for name, value in (("beta1", beta1), ("beta2", beta2), ("epsilon", epsilon)):
            settings[name] = value.reshape([]) if isinstance(value, Tensor) else value
        super().__init__(learning_rate, *common, **settings)

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        powers = {f"{beta}_pow_acc": (float(group[beta]), ()) for beta in ("beta1", "beta2")}
        return {"moment1": (0,), "moment2": (0,), **powers}

    def _moments(self, gradient: Tensor, state: State, group: Settings) -> State:
        new = {
            "moment1": running_mean(state["moment1"], gradient, group["beta1"]),
            "moment2": running_mean(state["moment2"], gradient * gradient, group["beta2"]),
        }
        if "step" in state:
            new["step"] = state["step"] + 1
        else:
            new["beta1_pow_acc"] = state["beta1_pow_acc"] * group["beta1"]
            new["beta2_pow_acc"] = state["beta2_pow_acc"] * group["beta2"]
        return new


class Adam(_Moments):
    """Steps by the mean gradient over its root mean square, both corrected for starting at zero."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if lazy_mode:
            raise NotImplementedError("lazy_mode needs sparse gradients, and all are dense here.")
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip)
        self._multi_precision, self._amsgrad = multi_precision, amsgrad

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        state = super()._new_state(parameter, group)
        return {**state, "moment2_max": (0,)} if self._amsgrad else state

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        new = self._moments(gradient, state, group)
        squares = new["moment2"]
        if "moment2_max" in state:
            squares = new["moment2_max"] = squares.maximum(state["moment2_max"])
        # The corrections go into the 0-d factors, which leaves one division for each element.
        correction = (1 - state["beta2_pow_acc"]).sqrt()
        step = correction * rate / (1 - state["beta1_pow_acc"])
        return weight - new["moment1"] * step / (
            squares.sqrt() + correction * group["epsilon"]
        ), new


class AdamW(Adam):
    """`Adam` that shrinks the weights directly, not through the gradient.

    `apply_decay_param_fun` says by name which parameters shrink, and `lr_ratio` scales the rate
    for a parameter.
    """

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: Callable[[Tensor], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
    ) -> None:
        if use_lowprecision_moment:
            raise NotImplementedError("Moments are always kept in at least float32.")
        if not isinstance(weight_decay, (int, float, Tensor)):
            raise TypeError(f"AdamW's weight_decay must be a number, not {weight_decay!r}.")
        common = parameters, weight_decay, grad_clip, lazy_mode, multi_precision
        super().__init__(learning_rate, beta1, beta2, epsilon, *common, amsgrad=amsgrad)
        self._lr_ratio, self._decays = lr_ratio, apply_decay_param_fun

    def _group_penalty(self, group: Settings) -> None:
        return None

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        if self._lr_ratio is not None:
            rate = rate * self._lr_ratio(parameter)
        if self._decays is None or self._decays(parameter.name):
            weight = weight * (1 - rate * group["weight_decay"])
        return super()._update(parameter, weight, gradient, rate, state, group)


class Adamax(_Moments):
    """`Adam` with a decaying maximum of the gradient's size in place of its root mean square."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip)

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"moment": (0,), "inf_norm": (0,), "beta1_pow_acc": (float(group["beta1"]), ())}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        moment = running_mean(state["moment"], gradient, group["beta1"])
        power = state["beta1_pow_acc"]
        norm = abs(gradient).maximum(state["inf_norm"] * group["beta2"] + group["epsilon"])
        new = {"moment": moment, "inf_norm": norm, "beta1_pow_acc": power * group["beta1"]}
        return weight - moment * (rate / (1 - power)) / norm, new


class Lamb(_Moments):
    """`AdamW` in which each parameter's step is scaled to the norm of that parameter."""

    _is_exactly_rounded = False

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: Clip = None,
        exclude_from_weight_decay_fn: Callable[[Tensor], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            None,
            grad_clip,
            lamb_weight_decay=lamb_weight_decay,
            exclude_from_weight_decay_fn=exclude_from_weight_decay_fn,
        )
        self._multi_precision, self._always_adapt = multi_precision, always_adapt

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        new, excludes = self._moments(gradient, state, group), group["exclude_from_weight_decay_fn"]
        decay = 0 if excludes is not None and excludes(parameter) else group["lamb_weight_decay"]
        spread = (new["moment2"] / (1 - state["beta2_pow_acc"])).sqrt() + group["epsilon"]
        step = new["moment1"] / (1 - state["beta1_pow_acc"]) / spread + weight * decay
        if decay > 0 or self._always_adapt:
            own, proposed = joint_norm([weight]), joint_norm([step])
            step = step * select((own > 0) & (proposed > 0), own / proposed, 1)
        return weight - step * rate, new


class NAdam(_Moments):
    """`Adam` with Nesterov momentum, which warms up at the pace of `momentum_decay`."""

    _is_exactly_rounded = False

    def __init__(
        self,
        learning_rate: Rate = 0.002,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        momentum_decay: float = 0.004,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(
            learning_rate,
            beta1,
            beta2,
            epsilon,
            parameters,
            weight_decay,
            grad_clip,
            momentum_decay=momentum_decay,
        )

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        counts = {"step": (0, (), "float64"), "mu_product": (1, (), "float64")}
        return {"moment1": (0,), "moment2": (0,), **counts}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        new = self._moments(gradient, state, group)
        now, ahead = [
            group["beta1"] * (1 - 0.5 * 0.96 ** (step * group["momentum_decay"]))
            for step in (new["step"], new["step"] + 1)
        ]
        product = new["mu_product"] = state["mu_product"] * now
        mean = new["moment1"] * (ahead / (1 - product * ahead)) + gradient * (
            (1 - now) / (1 - product)
        )
        spread = (new["moment2"] / (1 - group["beta2"] ** new["step"])).sqrt() + group["epsilon"]
        return weight - mean * rate / spread, new


class RAdam(_Moments):
    """`Adam` that trusts the gradient's size only once enough steps have measured it."""

    _is_exactly_rounded = False

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, parameters, weight_decay, grad_clip)

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        return {"moment1": (0,), "moment2": (0,), "step": (0, (), "float64")}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        new = self._moments(gradient, state, group)
        power, limit = group["beta2"] ** new["step"], 2 / (1 - group["beta2"]) - 1
        length = limit - 2 * new["step"] * power / (1 - power)
        trust = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length)
        scale = (trust * (1 - power)).sqrt() / (new["moment2"].sqrt() + group["epsilon"])
        step = new["moment1"] * (rate / (1 - group["beta1"] ** new["step"]))
        return weight - step * select(length > 5, scale, 1), new
