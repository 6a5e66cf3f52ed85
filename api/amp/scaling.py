"""Loss scaling, which keeps small float16 gradients from vanishing."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from oarlock.eager.core import basic
from oarlock.eager.core.basic import widen
from oarlock.eager.core.modes import no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter_state
from oarlock.eager.ops.arithmetic import select
from oarlock.eager.ops.creation import full
from oarlock.eager.ops.joining import stack
from oarlock.optimizer import Optimizer

_SETTINGS = (
    "incr_ratio",
    "decr_ratio",
    "incr_every_n_steps",
    "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)


class GradScaler:
    """Scales the loss up and the gradients down, and skips a step whose gradients overflowed.

    Its decisions are tensor operations, so a step that uses it compiles whole.
    """

    def __init__(
        self,
        enable: bool = True,
        init_loss_scaling: float = 2.0**16,
        incr_ratio: float = 2.0,
        decr_ratio: float = 0.5,
        incr_every_n_steps: int = 2000,
        decr_every_n_nan_or_inf: int = 1,
        use_dynamic_loss_scaling: bool = True,
    ) -> None:
        if not 0 < decr_ratio < 1 < incr_ratio:
            raise ValueError("GradScaler needs 0 < decr_ratio < 1 < incr_ratio.")
        self._enable, self._init_loss_scaling = enable, init_loss_scaling
        self._incr_ratio, self._decr_ratio = incr_ratio, decr_ratio
        self._incr_every_n_steps = incr_every_n_steps
        self._decr_every_n_nan_or_inf = decr_every_n_nan_or_inf
        self._use_dynamic_loss_scaling = use_dynamic_loss_scaling
        self._scale = full([], init_loss_scaling, "float32")
        self._incr_count, self._decr_count = full([], 0, "int64"), full([], 0, "int64")
        # For each optimizer unscaled since the last update, whether its gradients were finite.
        self._is_finite: dict[Optimizer, Tensor] = {}
        self._stepped: list[Optimizer] = []

    def scale(self, var: Tensor) -> Tensor:
        """Return the loss `var`, in at least float32, times the scale."""
        return widen(var) * self._scale if self._enable else var

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the gradients by the scale now, so that they can be looked at or clipped."""
        if not self._enable:
            return
        if optimizer in self._is_finite:
            raise RuntimeError("These gradients are already unscaled. Call update() after a step.")
        is_finite = self._scale > 0
        with no_grad():
            for parameter in optimizer._parameter_list:
                gradient, present = parameter_state.gradient_of(parameter)
                if gradient is not None:
                    is_finite = is_finite & gradient.isfinite().all()
                    parameter_state.replace_gradient(
                        parameter, widen(gradient) / self._scale, present
                    )
        self._is_finite[optimizer] = is_finite

    def step(self, optimizer: Optimizer) -> None:
        """Unscale the gradients, and take the optimizer's step if all of them are finite."""
        if not self._enable:
            optimizer.step()
            return
        if optimizer in self._stepped:
            raise RuntimeError("step() was already called for this optimizer. Call update().")
        if optimizer not in self._is_finite:
            self.unscale_(optimizer)
        self._stepped.append(optimizer)
        optimizer._only_if = self._is_finite[optimizer]
        try:
            optimizer.step()
        finally:
            optimizer._only_if = None
        if not self._use_dynamic_loss_scaling:
            del self._is_finite[optimizer]
            self._stepped.pop()

    def update(self) -> None:
        """Shrink the scale after overflows, and grow it after a long run without any."""
        flags = list(self._is_finite.values())
        self._is_finite, self._stepped = {}, []
        if not flags or not self._use_dynamic_loss_scaling:
            return
        is_good = stack(flags).all()
        good = select(is_good, self._incr_count + 1, 0)
        bad = select(is_good, 0, self._decr_count + 1)
        grows, shrinks = good >= self._incr_every_n_steps, bad >= self._decr_every_n_nan_or_inf
        scale = self._scale * select(
            grows, self._incr_ratio, select(shrinks, self._decr_ratio, 1.0)
        )
        basic.store(self._scale, scale, scale.isfinite() & (scale > 0))
        basic.store(self._incr_count, select(grows, 0, good))
        basic.store(self._decr_count, select(shrinks, 0, bad))

    def minimize(self, optimizer: Optimizer, loss: Tensor | None = None) -> None:
        """Call `step` and then `update`."""
        self.step(optimizer)
        self.update()

    def is_enable(self) -> bool:
        """Return whether the scaler does anything."""
        return self._enable

    def is_use_dynamic_loss_scaling(self) -> bool:
        """Return whether `update` changes the scale."""
        return self._use_dynamic_loss_scaling

    def get_init_loss_scaling(self) -> float:
        """Return the scale at the start."""
        return self._init_loss_scaling

    def set_init_loss_scaling(self, new_init_loss_scaling: float) -> None:
        """Start again from this scale."""
        self._init_loss_scaling = new_init_loss_scaling
        self._scale.set_value(float(new_init_loss_scaling))

    def get_incr_ratio(self) -> float:
        """Return the factor by which the scale grows."""
        return self._incr_ratio

    def set_incr_ratio(self, new_incr_ratio: float) -> None:
        """Choose the factor by which the scale grows."""
        self._incr_ratio = new_incr_ratio

    def get_decr_ratio(self) -> float:
        """Return the factor by which the scale shrinks."""
        return self._decr_ratio

    def set_decr_ratio(self, new_decr_ratio: float) -> None:
        """Choose the factor by which the scale shrinks."""
        self._decr_ratio = new_decr_ratio

    def get_incr_every_n_steps(self) -> int:
        """Return how many finite steps in a row make the scale grow."""
        return self._incr_every_n_steps

    def set_incr_every_n_steps(self, new_incr_every_n_steps: int) -> None:
        """Choose how many finite steps in a row make the scale grow."""
        self._incr_every_n_steps = new_incr_every_n_steps

    def get_decr_every_n_nan_or_inf(self) -> int:
        """Return how many overflows in a row make the scale shrink."""
        return self._decr_every_n_nan_or_inf

    def set_decr_every_n_nan_or_inf(self, new_decr_every_n_nan_or_inf: int) -> None:
        """Choose how many overflows in a row make the scale shrink."""
        self._decr_every_n_nan_or_inf = new_decr_every_n_nan_or_inf

    def state_dict(self) -> dict[str, Any]:
        """Return the scale, the settings and the counts of steps; nothing if it is disabled."""
        state = {name: getattr(self, f"_{name}") for name in _SETTINGS}
        state.update(incr_count=int(self._incr_count), decr_count=int(self._decr_count))
        return {"scale": self._scale.numpy().reshape(1), **state} if self._enable else {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave."""
        if self._enable:
            self.set_init_loss_scaling(float(state_dict["scale"][0]))
            self._incr_count.set_value(state_dict["incr_count"])
            self._decr_count.set_value(state_dict["decr_count"])
            for name in _SETTINGS:
                setattr(self, f"_{name}", state_dict[name])
