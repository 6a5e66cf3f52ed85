"""`jit.save` and `jit.load`: a model that needs neither its source nor pickle."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from oarlock.eager.core import dispatch
from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.eager.core.recorder import in_dynamic_mode
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import unique_name
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.parameter import Parameter
from oarlock.ir.files import access, models
from oarlock.ir.files.access import FilePath
from oarlock.ir.files.models import SavedModel, Weight
from oarlock.ir.sizes import Dim
from oarlock.static.control_flow.replaying import model_function
from oarlock.static.input_spec import InputSpec
from oarlock.tracer.exporting import capture_model
from oarlock.tracer.static_function import StaticFunction

# Options that say how Paddle lays out its own files, and cannot change a result.
_HINTS = frozenset(["combine_params", "separate_parameters", "clip_extra", "with_hook"])


def refuse_options(function: str, options: Mapping[str, object]) -> None:
    """Raise if an export was given an option that would have an effect in Paddle."""
    if names := [name for name, value in options.items() if value and name not in _HINTS]:
        raise NotImplementedError(f"{function} does not support {', '.join(names)}.")


def save(
    layer: Callable[..., object],
    path: FilePath,
    input_spec: Sequence[object] | None = None,
    **configs: object,
) -> None:
    """Write a layer or a function, with its weights, to ``path + ".oarlock"``.

    `input_spec` has an `InputSpec`, an example or a constant for each argument; by default, it is
    the one given to `to_static`, or else the shapes of the calls so far. What cannot be
    captured whole raises `TraceError`. Each other method of a layer that was converted with an
    `input_spec` is written to ``path + ".<name>.oarlock"``, and the loaded layer has it too.
    """
    refuse_options("jit.save()", configs)
    model = capture_model(layer, input_spec)
    others = {name: capture_model(getattr(layer, name), None) for name in _other_methods(layer)}
    model.methods = list(others)
    for name, other in others.items():
        models.write_model(_method_file(access.file_name(path, models.SUFFIX), name), other)
    models.write_model(path, model)


def _other_methods(layer: Callable[..., object]) -> list[str]:
    owners = [*reversed(type(layer).__mro__), layer] if isinstance(layer, Layer) else []
    members = {name: item for owner in owners for name, item in vars(owner).items()}
    return [
        name
        for name, item in members.items()
        if isinstance(item, StaticFunction) and item._input_spec is not None
        if name.isidentifier() and not name.startswith("_") and not hasattr(Layer, name)
    ]


def _method_file(file: str, name: str) -> str:
    return f"{file.removesuffix(models.SUFFIX)}.{name}{models.SUFFIX}"


def load(path: FilePath, **configs: object) -> TranslatedLayer:
    """Return the layer that `save` or `static.save_inference_model` wrote, in evaluation mode.

    A file that cannot be read raises `FileFormatError`.
    """
    forbid_tracing("jit.load()")
    refuse_options("jit.load()", configs)
    if not in_dynamic_mode():
        raise RuntimeError("In static mode, load a model with static.load_inference_model().")
    file = models.find_model(path)
    model = models.read_model(file)
    others = {name: models.read_model(_method_file(file, name)) for name in model.methods}
    with access.reading(file):
        layer = TranslatedLayer(model)
        for name, other in others.items():
            layer._add_method(name, other)
        return layer.eval()


class TranslatedLayer(Layer):
    """A loaded model, with the state dict of the original. It runs compiled, and can be trained."""

    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        # Unusual names, because the model's own members are attributes too.
        self._saved_model, self._saved_call = model, model_function(model)
        self._input_spec = [
            InputSpec([-1 if isinstance(n, Dim) else n for n in v.type.shape], v.type.dtype, v.name)
            for v in model.inputs
        ]
        self._saved_function = StaticFunction(self._replay, None, full_graph=False)
        self._saved_function._runner.input_spec = self._input_spec
        self._saved_paths: list[str] = []
        for position, weight in enumerate(model.weights):
            self._saved_paths.append(self._add_weight(position, weight))

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name != "_saved_call"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_saved_call": model_function(state["_saved_model"])})
        self._saved_function._runner.input_spec = self._input_spec

    def _add_method(self, name: str, model: SavedModel) -> None:
        access.require(not hasattr(self, name), f"a layer cannot have a method named {name!r}.")
        paths = [
            weight.keys[0]
            if weight.keys and weight.keys[0] in self._saved_paths
            else self._add_weight(f"{name}_{position}", weight)
            for position, weight in enumerate(model.weights)
        ]
        method = functools.partial(_replay, self, model_function(model), paths)
        setattr(self, name, StaticFunction(method, None, full_graph=False))

    def _add_weight(self, position: int | str, weight: Weight) -> str:
        tensor = dispatch.from_array(
            defaults.device.put(weight.array), defaults.device, shared=True
        )
        if weight.kind != "buffer":
            tensor = Parameter(tensor, weight.kind == "trainable")
            # A new name, as another layer in this process may have the old one.
            tensor.name = unique_name.generate(weight.name)
        paths = weight.keys or [f"_tensor_{position}"]
        for path in paths:
            *parents, name = _names(path)
            owner: Layer = self
            for parent in parents:
                if parent not in owner._sub_layers:
                    owner.add_sublayer(_unused(owner, parent), Layer())
                owner = owner._sub_layers[parent]
            if isinstance(tensor, Parameter):
                owner.add_parameter(_unused(owner, name), tensor)
            else:
                owner.register_buffer(_unused(owner, name), tensor, persistable=bool(weight.keys))
        return paths[0]

    def forward(self, *inputs: Any) -> Any:
        """Take the tensors of `input_spec`, one by one or nested as they were."""
        return self._saved_function(*inputs)

    def _replay(self, *inputs: object) -> object:
        return _replay(self, self._saved_call, self._saved_paths, *inputs)


def _replay(layer: Layer, call: Callable[..., object], paths: list[str], *inputs: object) -> object:
    return call(layer.training, [_member(layer, path) for path in paths], inputs)


def _names(path: str) -> list[str]:
    # A layer's own name may end with a dot.
    names = path.replace("..", "\0.").split(".", access.MOST_NESTING)
    return [name.replace("\0", ".") for name in names]


def _member(owner: Layer, path: str) -> Tensor:
    # Not by attribute: a member named like a method, such as "train", is only in these tables.
    *parents, name = _names(path)
    for parent in parents:
        owner = owner._sub_layers[parent]
    return owner._parameters[name] if name in owner._parameters else owner._buffers[name]


def _unused(owner: Layer, name: str) -> str:
    is_needed = not name or (name.startswith("_") and hasattr(owner, name))
    is_free = name not in vars(owner) and not is_needed
    access.require(is_free, f"a layer cannot have a member named {name[:100]!r}.")
    return name
