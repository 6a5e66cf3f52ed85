"""Finding which parameter each entry of a saved optimizer state belongs to."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from oarlock.eager.core.tensor import Tensor

Saved = dict[str, Any]


def by_owner(entries: Mapping[str, Any], roles: Collection[str]) -> dict[str, Saved]:
    """Return entries with keys ``<name>_<role>_0`` by the parameter's name, and then by role."""
    choices = "|".join(map(re.escape, roles))
    # Paddle names the state of a narrow parameter after its float32 copy.
    pattern = re.compile(rf"(.+?)(?:_fp32_master_\d+)?_({choices})_\d+", re.DOTALL)
    owners: dict[str, Saved] = {}
    for key, value in entries.items():
        found = pattern.fullmatch(key)
        if found is None:
            raise ValueError(
                f"This state has {key!r}, but the optimizer keeps {sorted(roles)} for a parameter. "
                "Load it into an optimizer of the class and settings that saved it."
            )
        owners.setdefault(found[1], {})[found[2]] = value
    return owners


def match_names(names: Sequence[str], parameters: Sequence[Tensor]) -> dict[Tensor, str]:
    """Return the saved name of each parameter that has one: its own, or else by its number."""
    own = {parameter.name for parameter in parameters}
    if own and own < set(names):
        unused = [name for name in names if name not in own]
        warnings.warn(f"Not loading the optimizer's state of {unused}.", stacklevel=3)
    if own and len(own) == len(parameters) and (own >= set(names) or own < set(names)):
        return {parameter: parameter.name for parameter in parameters if parameter.name in names}
    trainable = [parameter for parameter in parameters if not parameter.stop_gradient]
    for candidates in ([], parameters, trainable):
        if len(candidates) == len(names):
            # Not in the saved order: Paddle lists last what began to train last.
            by_age = sorted(candidates, key=lambda parameter: _creation_order(parameter.name))
            pairs = dict(zip(by_age, sorted(names, key=_creation_order)))
            if all(_are_alike(parameter.name, name) for parameter, name in pairs.items()):
                return pairs
    raise ValueError(
        f"This state is for {len(names)} parameter(s), {', '.join(names[:4])}..., and the "
        f"optimizer has {len(parameters)}, which match them neither by name nor in order. Build "
        "the model as it was then; under unique_name.guard(), it also gets the same names."
    )


def _stem(name: str) -> str:
    return re.sub(r"_deepcopy_\d+|\d+", "", name)


def _creation_order(name: str) -> tuple[str, list[int], list[int]]:
    """Return a key that sorts names by their kind, whatever their prefix, and then by age."""
    original, *copies = name.split("_deepcopy_")
    own, generations = (re.findall(r"\d+", text) for text in (original, " ".join(copies)))
    return _stem(name)[::-1], [*map(int, generations)], [*map(int, own)]


def _are_alike(first: str, second: str) -> bool:
    """Return whether two names differ only as those in two copies of a model do."""
    return _stem(first).endswith(_stem(second)) or _stem(second).endswith(_stem(first))
