"""Layers as functions of their parameters. `to_static` follows this code."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.ops.joining import stack

_State = Mapping[str, Tensor]


def functional_call(
    module: Layer,
    parameter_and_buffer_dicts: _State | Sequence[_State],
    args: object = None,
    kwargs: Mapping[str, object] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Return ``module(*args, **kwargs)``, with these tensors as its parameters and buffers.

    They are named as by `named_parameters`. The layer keeps its own for any other name, and gets
    them all back afterwards. With `tie_weights`, a tensor that the layer has under several names is
    replaced under all. With `strict`, the names must be exactly the layer's.
    """
    places = _places(module)
    given = _merged(parameter_and_buffer_dicts)
    new = _tied(places, given) if tie_weights else given
    if strict and set(new) != set(places):
        raise ValueError(
            f"The layer has no tensor named {[name for name in new if name not in places]}, and "
            f"none was given for {[name for name in places if name not in new]}."
        )
    swaps = [
        (table, key, table[key], new[name])
        for name in new
        if name in places
        for table, key in places[name]
    ]
    args = () if args is None else args if isinstance(args, tuple) else (args,)
    try:
        for table, key, _, tensor in swaps:
            table[key] = tensor
        return module(*args, **(kwargs or {}))
    finally:
        for table, key, old, _ in swaps:
            table[key] = old


def _places(layer: Layer, prefix: str = "") -> dict[str, list[tuple[dict[str, Tensor], str]]]:
    """Return, for each name of a tensor, the tables in which it is held, with its key there."""
    found = {}
    for table in (layer._parameters, layer._buffers):
        for key, tensor in table.items():
            if tensor is not None:
                # A layer also holds a member as an attribute, if its class has one of that name.
                own = (
                    [(vars(layer), key)] if hasattr(type(layer), key) and key in vars(layer) else []
                )
                found[prefix + key] = [(table, key), *own]
    for key, child in layer._sub_layers.items():
        if child is not None:
            found.update(_places(child, f"{prefix}{key}."))
    return found


def _merged(states: _State | Sequence[_State]) -> dict[str, Tensor]:
    merged: dict[str, Tensor] = {}
    for state in states if isinstance(states, Sequence) else [states]:
        for name, tensor in state.items():
            if name in merged:
                raise ValueError(f"{name!r} is given twice. Keep it in one of the dicts.")
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name!r} must be a tensor, not a {type(tensor).__name__}.")
            merged[name] = tensor
    return merged


def _tied(
    places: dict[str, list[tuple[dict[str, Tensor], str]]], given: dict[str, Tensor]
) -> dict[str, Tensor]:
    """Return `given`, with each tensor also under the other names of the one that it replaces."""
    own = {name: pairs[0][0][pairs[0][1]] for name, pairs in places.items()}
    chosen: dict[Tensor, str] = {}
    for name in given:
        if name in own and given[chosen.setdefault(own[name], name)] is not given[name]:
            raise ValueError(
                f"{chosen[own[name]]!r} and {name!r} are one tensor in the layer, but were given "
                "two. Give one of them, or pass tie_weights=False."
            )
    return {**given, **{name: given[chosen[x]] for name, x in own.items() if x in chosen}}


def stack_module_state(models: Sequence[Layer]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the parameters and the buffers of like layers, each stacked along a new first axis.

    They are new leaves, for `functional_call` under `vmap`, and an optimizer can train them.
    """
    models = list(models)
    if len({(type(model), model.training) for model in models}) != 1:
        raise ValueError("Give one or more layers, of one class and all training or all not.")
    parameters = _stacked([dict(model.named_parameters()) for model in models])
    return parameters, _stacked([dict(model.named_buffers()) for model in models])


def _stacked(states: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    if any(list(state) != list(states[0]) for state in states):
        raise ValueError("The layers must have the same names for their parameters and buffers.")
    stacked = {name: stack([state[name].detach() for state in states]) for name in states[0]}
    for name, x in stacked.items():
        x.stop_gradient = all(state[name].stop_gradient for state in states)
    return stacked
