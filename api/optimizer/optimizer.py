"""What all optimizers share: parameter groups, the rate, clipping, penalties and state.

`to_static` follows this code, and each attribute that `step` reads becomes a guard.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from oarlock.eager.core import basic, conversion, recorder
from oarlock.eager.core.basic import widen
from oarlock.eager.core.call_errors import ArgumentError
from oarlock.eager.core.modes import enable_grad, forbid_tracing, no_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter_state
from oarlock.eager.ops.arithmetic import select
from oarlock.optimizer import loading
from oarlock.optimizer.compiling import Job, UpdateCompiler
from oarlock.optimizer.lr import LRScheduler
from oarlock.regularizer import L2Decay, WeightDecayRegularizer

Rate = float | LRScheduler
# Tensors, or groups: dicts with "params" and the settings that differ from the optimizer's.
Parameters = Iterable[Any] | None
Decay = float | WeightDecayRegularizer | None
Pairs = list[tuple[Tensor, Tensor]]
Clip = Callable[[Pairs], Pairs] | None
Settings = dict[str, Any]
State = dict[str, Tensor]
# For each role in a state: its first value, and then its shape and dtype if not the parameter's.
StateSpec = dict[str, tuple[float] | tuple[float, Sequence[int]] | tuple[float, Sequence[int], str]]


def require_fraction(**values: float | Tensor) -> None:
    """Raise unless each value that is a plain number lies in [0, 1)."""
    for name, value in values.items():
        if isinstance(value, (list, tuple)):
            raise TypeError(f"{name} must be a number. Give the parameters as parameters=[...].")
        if not isinstance(value, Tensor) and not 0 <= value < 1:
            raise ValueError(f"{name} must lie in [0, 1), but is {value}.")


def _setting(name: str) -> Any:
    """Return the attribute under which Paddle's optimizers keep a setting."""

    def _read(self: Optimizer) -> Any:
        if name not in self._defaults:
            raise AttributeError(f"{type(self).__name__} has no setting called {name!r}.")
        return self._defaults[name]

    def _write(self: Optimizer, value: object) -> None:
        # A subclass may set it before it calls the constructor.
        vars(self).setdefault("_defaults", {})[name] = value

    return property(_read, _write, doc=f"The setting {name!r}, unless a group has its own.")


class Optimizer:
    """The base of optimizers. A subclass defines `_new_state` and `_update`.

    The rate of a `ParamAttr` multiplies the optimizer's. As in Paddle, a group's "learning_rate",
    by default 1, takes its place. Each step reads `_param_groups` anew, which lists the groups or,
    without any, the parameters.
    """

    _changing_numbers = ("_learning_rate",)
    # Whether narrow parameters are updated through a float32 copy.
    _multi_precision = False
    # A 0-d bool tensor that `GradScaler` sets around a step: if false, nothing changes.
    _only_if: Tensor | None = None
    # False if `_update` has a sum or a power, whose last bit may change when it is compiled.
    _is_exactly_rounded = True
    _grad_clip, _momentum = _setting("grad_clip"), _setting("momentum")
    regularization = _weight_decay = _setting("weight_decay")
    _beta1, _beta2, _epsilon = _setting("beta1"), _setting("beta2"), _setting("epsilon")

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Decay = None,
        grad_clip: Clip = None,
        name: str | None = None,
        **settings: object,
    ) -> None:
        if learning_rate is None:
            raise ArgumentError("learning_rate must be a number or an LRScheduler, not None.")
        if isinstance(parameters, (Tensor, dict)) or callable(parameters):
            raise TypeError(
                "parameters must be a list of tensors, such as model.parameters(), "
                "or a list of dicts of them."
            )
        if parameters is None and recorder.in_dynamic_mode():
            raise AttributeError("In eager mode an optimizer needs parameters=model.parameters().")
        if not isinstance(learning_rate, LRScheduler):
            learning_rate = float(learning_rate)
        self._learning_rate = learning_rate
        settings = {"weight_decay": weight_decay, "grad_clip": grad_clip, **settings}
        self._defaults: Settings = vars(self).get("_defaults", {}) | settings
        self._states: dict[Tensor, State] = {}
        self._given_rates: dict[Tensor, float] = {}
        self._compiler = UpdateCompiler()
        given = [] if parameters is None else list(parameters)
        has_groups = bool(given) and isinstance(given[0], dict)
        self._param_groups: list[Any] = [] if has_groups else list(dict.fromkeys(given))
        for group in given if has_groups else ():
            self._add_param_group(group)

    def _add_param_group(self, group: Settings) -> None:
        unknown = set(group) - {"params", "learning_rate", "name", *self._defaults}
        if unknown:
            raise ValueError(f"{type(self).__name__} has no setting called {sorted(unknown)}.")
        given = group["params"]
        members = [given] if isinstance(given, Tensor) else list(dict.fromkeys(given))
        if not set(members).isdisjoint(self._parameter_list):
            raise ValueError("A parameter is in more than one group.")
        for parameter in members:
            if hasattr(parameter, "optimize_attr"):
                rate = self._given_rates[parameter] = group.get("learning_rate", 1.0)
                parameter.optimize_attr["learning_rate"] = rate
        if self._is_flat():
            self._param_groups = [{"params": self._param_groups}]
        self._param_groups.append({**self._defaults, **group, "params": members})

    def _is_flat(self) -> bool:
        return len(self._param_groups) > 0 and not isinstance(self._param_groups[0], dict)

    def _groups(self) -> list[Settings]:
        """Return each group with all its settings, as they stand now."""
        groups = [{"params": self._param_groups}] if self._is_flat() else self._param_groups
        return [{**self._defaults, **group} for group in groups]

    @property
    def _parameter_list(self) -> list[Tensor]:
        if self._is_flat():
            return self._param_groups
        return [x for group in self._param_groups for x in group["params"]]

    @_parameter_list.setter
    def _parameter_list(self, parameters: list[Any]) -> None:
        self._param_groups = parameters

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({"_given_rates": {}} | state)
        # Release 0.1 kept this list, and gave every group a rate.
        if vars(self).pop("_parameter_list", None) is not None:
            for group in self._param_groups:
                if group.get("learning_rate") == 1:
                    del group["learning_rate"]

    def get_lr(self) -> float:
        """Return the current learning rate."""
        rate = self._learning_rate
        return rate() if isinstance(rate, LRScheduler) else rate

    def set_lr(self, value: float) -> None:
        """Change a learning rate that follows no schedule."""
        if isinstance(self._learning_rate, LRScheduler):
            raise RuntimeError("The rate follows a schedule. Use set_lr_scheduler() to change it.")
        if not isinstance(value, (int, float)):
            raise TypeError(f"The learning rate must be a float, not a {type(value).__name__}.")
        self._learning_rate = value * 1.0

    def set_lr_scheduler(self, scheduler: LRScheduler) -> None:
        """Follow this schedule from now on."""
        if not isinstance(scheduler, LRScheduler):
            raise TypeError(f"Expected an LRScheduler, not a {type(scheduler).__name__}.")
        self._learning_rate = scheduler

    def step(self, closure: Callable[[], Tensor] | None = None) -> Any:
        """Update each trainable parameter that has a gradient. `closure` first computes them."""
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        jobs = []
        for group in self._groups():
            pairs, flags = [], []
            for parameter in group["params"]:
                gradient, present = parameter_state.gradient_of(parameter)
                if gradient is not None and not parameter.stop_gradient:
                    pairs.append((parameter, gradient))
                    flags.append(present)
            jobs += self._jobs(pairs, flags, group)
        self._apply(jobs)
        return loss

    def clear_grad(self, set_to_zero: bool = True) -> None:
        """Make each trainable parameter's gradient zero, or None."""
        for parameter in self._parameter_list:
            if not parameter.stop_gradient:
                parameter.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Like `clear_grad`, but leaves None by default."""
        self.clear_grad(not set_to_none)

    def backward(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> Pairs:
        """Return (parameter, gradient) pairs. In eager mode, call ``loss.backward()`` first."""
        chosen = list(parameters or self._parameter_list)
        if not recorder.in_dynamic_mode():
            from oarlock import static

            if startup_program not in (None, static.default_startup_program()):
                raise NotImplementedError("Choose the startup program with program_guard().")
            return static.append_backward(loss, chosen or None, no_grad_set)
        skipped = set(no_grad_set or ())
        pairs = [(x, x.grad) for x in chosen if not x.stop_gradient and x not in skipped]
        return [(x, gradient) for x, gradient in pairs if gradient is not None]

    def apply_gradients(self, params_grads: Pairs) -> list[Any]:
        """Update parameters from (parameter, gradient) pairs."""
        left = {x: gradient for x, gradient in params_grads if gradient is not None}
        jobs = []
        for group in self._groups():
            pairs = [(x, left.pop(x)) for x in group["params"] if x in left]
            jobs += self._jobs(pairs, [None] * len(pairs), group)
        self._apply(jobs + self._jobs(list(left.items()), [None] * len(left), self._defaults))
        return []

    def minimize(
        self,
        loss: Tensor,
        startup_program: object = None,
        parameters: Parameters = None,
        no_grad_set: Iterable[Tensor | str] | None = None,
    ) -> tuple[list[Any], Pairs]:
        """Update from the gradients there are; in static mode, add both to the program."""
        pairs = self.backward(loss, startup_program, parameters, no_grad_set)
        return self.apply_gradients(pairs), pairs

    def _jobs(self, pairs: Pairs, flags: list[Tensor | None], group: Settings) -> list[Job]:
        if pairs and group["grad_clip"] is not None:
            with no_grad():
                pairs = group["grad_clip"](pairs)
        settings = {name: item for name, item in group.items() if name != "params"}
        parameter_state.prepare_states(self, [parameter for parameter, _ in pairs], settings)
        jobs = []
        for (parameter, gradient), only_if in zip(pairs, flags):
            if self._only_if is not None:
                only_if = self._only_if if only_if is None else only_if & self._only_if
            jobs.append((parameter, gradient, only_if, group))
        return jobs

    def _apply(self, jobs: list[Job]) -> None:
        rate = recorder.host_number(self.get_lr)
        if recorder.is_recording() or not self._is_exactly_rounded:
            self._apply_all(jobs, rate)
        else:
            self._compiler.run(self._apply_all, jobs, rate, self._states)

    def _apply_all(self, jobs: list[Job], rate: float) -> None:
        with no_grad():
            for parameter, gradient, only_if, group in jobs:
                self._apply_one(parameter, gradient, only_if, rate, group)

    def _apply_one(
        self,
        parameter: Tensor,
        gradient: Tensor,
        only_if: Tensor | None,
        rate: float,
        group: Settings,
    ) -> None:
        state = self._state_of(parameter, group)
        weight = widen(parameter)
        if "master" in state:
            # The copy is stale wherever something else, such as loading, wrote to the parameter.
            is_current = basic.cast(state["master"], parameter.dtype) == parameter
            weight = select(is_current, state["master"], weight)
        gradient = self._penalised(parameter, weight, widen(gradient), group)
        factor = getattr(parameter, "optimize_attr", {}).get("learning_rate", 1)
        # The group gave the parameter its rate. Whichever of the two was changed since counts.
        if "learning_rate" in group and self._given_rates.get(parameter, factor) == factor:
            factor = group["learning_rate"]
        own_rate = rate if factor == 1 else rate * factor
        weight, changed = self._update(parameter, weight, gradient, own_rate, state, group)
        if "master" in state:
            changed["master"] = weight
        for role, value in changed.items():
            basic.store(state[role], value, only_if)
        basic.store(parameter, weight, only_if)

    def _penalised(
        self, parameter: Tensor, weight: Tensor, gradient: Tensor, group: Settings
    ) -> Tensor:
        penalty = getattr(parameter, "regularizer", None) or self._group_penalty(group)
        return gradient if penalty is None else gradient + penalty.penalty_gradient(weight)

    def _group_penalty(self, group: Settings) -> WeightDecayRegularizer | None:
        decay = group["weight_decay"]
        return (
            decay if decay is None or isinstance(decay, WeightDecayRegularizer) else L2Decay(decay)
        )

    def _state_of(self, parameter: Tensor, group: Settings) -> State:
        if parameter in self._states:
            return self._states[parameter]
        state = {
            role: parameter_state.new_state(parameter, role, *start)
            for role, start in self._new_state(parameter, group).items()
        }
        if self._multi_precision and parameter.dtype.is_narrow:
            state["master"] = parameter_state.new_state(parameter, "master", None)
        if state:
            self._states[parameter] = state
        return state

    def _new_state(self, parameter: Tensor, group: Settings) -> StateSpec:
        """Return each state's first value, and its shape and dtype if not the parameter's."""
        return {}

    def _update(
        self,
        parameter: Tensor,
        weight: Tensor,
        gradient: Tensor,
        rate: float,
        state: State,
        group: Settings,
    ) -> tuple[Tensor, State]:
        """Return the new weight and the new values of the state, changing neither."""
        raise NotImplementedError

    def state_dict(self) -> dict[str, Any]:
        """Return the state, not copied, under Paddle's names, with that of the schedule."""
        result: dict[str, Any] = {}
        for parameter in dict.fromkeys([*self._parameter_list, *self._states]):
            for role, value in self._states.get(parameter, {}).items():
                if role == "master":
                    result.setdefault("master_weights", {})[parameter.name] = value
                else:
                    is_count = value.ndim == 0 and parameter.ndim > 0
                    result[f"{parameter.name}_{role}_0"] = value.reshape([1]) if is_count else value
        if isinstance(self._learning_rate, LRScheduler):
            result["LR_Scheduler"] = self._learning_rate.state_dict()
        return result

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Load what `state_dict` gave. If it does not fit, raise `ValueError` and change nothing.

        Parameters are matched by name or, as in a second copy of a model, in order of creation.
        """
        forbid_tracing("Loading an optimizer's state")
        entries = dict(state_dict)
        schedule, masters = entries.pop("LR_Scheduler", None), entries.pop("master_weights", {})
        groups = {x: group for group in self._groups() for x in group["params"]}
        roles = {x: self._new_state(x, group) for x, group in groups.items()}
        saved = loading.by_owner(entries, {role for each in roles.values() for role in each})
        for name, master in masters.items() if self._multi_precision else ():
            saved.setdefault(name, {})["master"] = master
        loads = {
            x: self._fitted_state(x, saved[name], roles[x])
            for x, name in loading.match_names(list(saved), list(groups)).items()
        }
        if schedule is not None and isinstance(self._learning_rate, LRScheduler):
            self._learning_rate.set_state_dict(schedule)
        # What had no state then must start afresh now.
        for parameter in [x for x in self._states if x in groups and x not in loads]:
            del self._states[parameter]
        for parameter, values in loads.items():
            state = self._state_of(parameter, groups[parameter])
            for role in state.keys() & values.keys():
                new = conversion.to_tensor(values[role], state[role].dtype)
                state[role].set_value(new.reshape(state[role].shape))

    def _fitted_state(
        self, parameter: Tensor, saved: Mapping[str, object], roles: StateSpec
    ) -> State:
        """Return the saved state of one parameter as tensors, or raise if it does not fit."""
        if saved.keys() - {"master"} != roles.keys():
            raise ValueError(f"{parameter.name} needs {list(roles)}, but got {list(saved)}.")
        state = {role: conversion.to_tensor(value) for role, value in saved.items()}
        for role, value in state.items():
            given = roles.get(role, ())[1:2]
            shape = parameter.shape if not given or given[0] is None else list(given[0])
            if value.shape != shape and not value.size == math.prod(shape) == 1:
                raise ValueError(
                    f"The {role} of {parameter.name} has shape {shape}, but the saved one has "
                    f"{value.shape}. Load this state with the model that it was saved from."
                )
        return state

    clear_gradients = clear_grad
    load_state_dict = set_state_dict
