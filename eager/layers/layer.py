"""`Layer`: a tree of parameters, buffers and sublayers with a `forward` method.

`to_static` follows this module line by line, so what a call passes through is plain Python.
"""

from __future__ import annotations

import re
import warnings
from collections import OrderedDict, namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from oarlock.eager.core import call_errors, conversion, modes
from oarlock.eager.core.places import PlaceLike
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers import parameter, parameter_state, unique_name
from oarlock.eager.layers.members import HookHandle, Members
from oarlock.eager.layers.parameter import ParamAttrLike, Parameter
from oarlock.ir import dtypes
from oarlock.ir.dtypes import DTypeLike
from oarlock.ir.errors import is_own_module

_Self = TypeVar("_Self", bound="Layer")
_KINDS = ("_parameters", "_sub_layers", "_buffers")
_OWN_FIELDS = (*_KINDS, "training", "forward")
IncompatibleKeys = namedtuple("IncompatibleKeys", ["missing_keys", "unexpected_keys"])


def _join(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class Layer:
    """The base of every model. A parameter, layer or tensor assigned to an attribute is a member.

    Subclasses call ``super().__init__()`` and define `forward`.
    """

    _parameters: Members
    _sub_layers: Members
    _buffers: Members
    _helper = modes  # Projects' layers ask Paddle's helper for `get_default_dtype()`.

    def __init__(self, name_scope: str | None = None, dtype: DTypeLike | None = "float32") -> None:
        for kind in _KINDS:
            object.__setattr__(self, kind, OrderedDict())
        self.training = True
        self._name_scope = name_scope
        self._full_name: str | None = None
        self._dtype = dtype
        self._non_persistable_buffer_names_set: set[str] = set()
        self._forward_pre_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._forward_post_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._state_dict_hooks: dict[HookHandle, Callable[..., Any]] = {}

    def __call__(self, *inputs: Any, **kwargs: Any) -> Any:
        if self._forward_pre_hooks or self._forward_post_hooks:
            return self._call_with_hooks(inputs, kwargs)
        try:
            return self.forward(*inputs, **kwargs)
        except call_errors.MISTAKES as error:
            is_container = len(self._sub_layers) > 0 and not self.extra_repr()
            if is_container or not is_own_module(type(self).__module__):
                raise
            shown = type(self).__name__, self.extra_repr(), self.forward
            raise call_errors.explain_layer_call(error, *shown, inputs, kwargs) from None

    def _undefined_forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """Compute the layer's result. Call the layer itself, so that its hooks run."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward().")

    # Any, or pyright would not let a converted function, which is an object, override it.
    forward: Any = _undefined_forward

    def _call_with_hooks(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        for handle, hook in list(self._forward_pre_hooks.items()):
            if handle.with_kwargs:
                inputs, kwargs = hook(self, inputs, kwargs) or (inputs, kwargs)
            elif (changed := hook(self, inputs)) is not None:
                inputs = changed if isinstance(changed, tuple) else (changed,)
        outputs = self.forward(*inputs, **kwargs)
        for handle, hook in list(self._forward_post_hooks.items()):
            given = (inputs, kwargs) if handle.with_kwargs else (inputs,)
            if (changed := hook(self, *given, outputs)) is not None:
                outputs = changed
        return outputs

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call ``hook(layer, inputs)`` before `forward`; what it returns replaces the inputs."""
        return HookHandle(self._forward_pre_hooks, hook, prepend, with_kwargs)

    def register_forward_post_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> HookHandle:
        """Call ``hook(layer, inputs, outputs)`` after `forward`; it may return other outputs."""
        return HookHandle(self._forward_post_hooks, hook, prepend, with_kwargs)

    def register_state_dict_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call ``hook(state)`` at the end of `state_dict`; it may return another dict."""
        return HookHandle(self._state_dict_hooks, hook)

    def __setattr__(self, name: str, value: object) -> None:
        if not hasattr(self, "_buffers"):
            if isinstance(value, (Parameter, Layer)):
                raise ValueError(f"Call super().__init__() before assigning self.{name}.")
            object.__setattr__(self, name, value)
        elif isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif isinstance(value, Parameter):
            self._register(self._parameters, name, value)
        elif isinstance(value, Layer):
            self._register(self._sub_layers, name, value)
        elif name in self._parameters or name in self._sub_layers:
            members = self._parameters if name in self._parameters else self._sub_layers
            if value is not None:
                kind = "Parameter" if members is self._parameters else "Layer"
                raise TypeError(f"{name!r} takes a {kind} or None, not a {type(value).__name__}.")
            self._register(members, name, None)
        elif name in self._buffers:
            if value is not None and not isinstance(value, Tensor):
                raise TypeError(f"{name!r} takes a Tensor or None, not a {type(value).__name__}.")
            self._register(self._buffers, name, value)
        elif isinstance(value, Tensor):
            self.register_buffer(name, value, persistable=False)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for members in (self._parameters, self._sub_layers, self._buffers):
            if name in members:
                del members[name]
                if name not in self.__dict__:
                    return
        object.__delattr__(self, name)

    def __getattr__(self, name: str) -> Any:
        if name not in _KINDS:
            if name in self._parameters:
                return self._parameters[name]
            if name in self._sub_layers:
                return self._sub_layers[name]
            if name in self._buffers:
                return self._buffers[name]
        # This serves subclasses that call it.
        if name in self.__dict__:
            return self.__dict__[name]
        hint = "" if "_buffers" in self.__dict__ else " Was super().__init__() called?"
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}.{hint}")

    def __dir__(self) -> list[str]:
        members = [name for kind in _KINDS for name in getattr(self, kind) if name.isidentifier()]
        return [*super().__dir__(), *members]

    def _register(self, members: Members, name: str, value: object) -> None:
        for other in (self._parameters, self._sub_layers, self._buffers):
            if other is not members and name in other:
                del other[name]
        members[name] = value
        inherited = getattr(type(self), name, _join)
        if not callable(inherited) and not isinstance(inherited, property):
            # A default in the class's body, such as ``bias = None``, would hide the member.
            object.__setattr__(self, name, value)
        elif name in self.__dict__ and name not in _OWN_FIELDS:
            object.__delattr__(self, name)

    def _add(self, members: Members, name: str, value: object, kind: type) -> Any:
        if not isinstance(name, str):
            raise TypeError(f"A member's name must be a string, not {type(name).__name__}.")
        if isinstance(value, type) and issubclass(value, kind):
            raise TypeError(f"{value.__name__} is a class. Make one with {value.__name__}(...).")
        if value is not None and not isinstance(value, kind):
            raise TypeError(f"Expected a {kind.__name__}, not this {type(value).__name__}.")
        if members is not self._sub_layers and (not name or "." in name):
            raise KeyError(f"The name {name!r} must not be empty or hold a dot.")
        self._register(members, name, value)
        return value

    def add_parameter(self, name: str, parameter: Parameter | None) -> Any:
        """Make `parameter` a member, and return it."""
        return self._add(self._parameters, name, parameter, Parameter)

    def add_sublayer(self, name: str, sublayer: Layer | None) -> Any:
        """Make `sublayer` a member, and return it."""
        return self._add(self._sub_layers, name, sublayer, Layer)

    def register_buffer(self, name: str, tensor: Tensor | None, persistable: bool = True) -> None:
        """Keep a tensor that is not trained. If `persistable`, it is in the state dict."""
        self._add(self._buffers, name, tensor, Tensor)
        if persistable:
            self._non_persistable_buffer_names_set.discard(name)
        else:
            self._non_persistable_buffer_names_set.add(name)

    def create_parameter(
        self,
        shape: Sequence[int],
        attr: ParamAttrLike = None,
        dtype: DTypeLike | None = None,
        is_bias: bool = False,
        default_initializer: Callable[..., Any] | None = None,
        device: PlaceLike = None,
    ) -> Any:
        """Return a new parameter named after this layer, or None if `attr` is False."""
        if attr is False:
            return None
        return parameter.new_parameter(
            self.full_name(),
            shape,
            dtype,
            parameter.as_attr(attr),
            is_bias,
            default_initializer,
            device,
        )

    def full_name(self) -> str:
        """Return a name that no other layer has, such as ``linear_0``."""
        # Made on demand, so that a layer without parameters can be built inside a traced function.
        if self._full_name is None:
            words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", type(self).__name__)
            self._full_name = unique_name.generate(self._name_scope or words.lower())
        return self._full_name

    def named_children(self) -> Iterator[tuple[str, Layer]]:
        """Yield each direct sublayer once, with its name."""
        names: dict[int, tuple[str, Layer]] = {}
        for name, layer in self._sub_layers.items():
            if layer is not None and id(layer) not in names:
                names[id(layer)] = name, layer
        return iter(list(names.values()))

    def children(self) -> Iterator[Layer]:
        """Yield each direct sublayer once."""
        return iter([layer for _, layer in self.named_children()])

    def named_sublayers(
        self, prefix: str = "", include_self: bool = False, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """Yield the sublayers at every depth, parents first, with their dotted names."""
        found: list[tuple[str, Layer]] = []
        self._collect(prefix, found, {self: True} if remove_duplicate else None)
        return iter(found if include_self else found[1:])

    def _collect(
        self, path: str, found: list[tuple[str, Layer]], seen: dict[Layer, bool] | None
    ) -> None:
        found.append((path, self))
        for name, layer in self._sub_layers.items():
            if layer is not None and (seen is None or layer not in seen):
                if seen is not None:
                    seen[layer] = True
                layer._collect(_join(path, name), found, seen)

    def sublayers(self, include_self: bool = False) -> list[Layer]:
        """Return the sublayers at every depth."""
        return [layer for _, layer in self.named_sublayers(include_self=include_self)]

    def named_modules(
        self, *, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Layer]]:
        """Like `named_sublayers`, starting with this layer."""
        return self.named_sublayers(prefix, True, remove_duplicate)

    def modules(self) -> Iterator[Layer]:
        """Yield this layer, and then the sublayers at every depth."""
        return iter(self.sublayers(include_self=True))

    def _named_tensors(
        self, kind: str, prefix: str, is_deep: bool, remove_duplicate: bool
    ) -> Iterator[tuple[str, Any]]:
        layers = (
            self.named_sublayers(prefix, True, remove_duplicate) if is_deep else [(prefix, self)]
        )
        found: dict[Any, tuple[str, Tensor]] = {}
        for path, layer in layers:
            for name, tensor in getattr(layer, kind).items():
                key = tensor if remove_duplicate else len(found)
                if tensor is not None and key not in found:
                    found[key] = _join(path, name), tensor
        return iter(list(found.values()))

    def named_parameters(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield the parameters with their dotted names."""
        return self._named_tensors("_parameters", prefix, include_sublayers, remove_duplicate)

    def parameters(self, include_sublayers: bool = True) -> list[Parameter]:
        """Return the parameters, each once."""
        return [tensor for _, tensor in self.named_parameters("", include_sublayers)]

    def named_buffers(
        self, prefix: str = "", include_sublayers: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """Yield the buffers with their dotted names."""
        return self._named_tensors("_buffers", prefix, include_sublayers, remove_duplicate)

    def buffers(self, include_sublayers: bool = True) -> list[Tensor]:
        """Return the buffers, each once."""
        return [tensor for _, tensor in self.named_buffers("", include_sublayers)]

    def get_sublayer(self, target: str) -> Any:
        """Return the member that a dotted name leads to."""
        member = self
        for name in target.split(".") if target else ():
            member = getattr(member, name)
        return member

    def set_sublayer(self, target: str, layer: Layer) -> None:
        """Put `layer` where a dotted name leads."""
        path, _, name = target.rpartition(".")
        self.get_sublayer(path).add_sublayer(name, layer)

    def apply(self: _Self, fn: Callable[[Layer], object]) -> _Self:
        """Call `fn` on each sublayer, children first, and then on this layer."""
        for layer in self.children():
            layer.apply(fn)
        fn(self)
        return self

    def train(self: _Self, mode: bool = True) -> _Self:
        """Put this layer and its sublayers in training mode."""
        for layer in self.sublayers(include_self=True):
            layer.training = mode
        return self

    def eval(self: _Self) -> _Self:
        """Put this layer and its sublayers in evaluation mode."""
        return Layer.train(self, False)

    def clear_gradients(self, set_to_zero: bool = True) -> None:
        """Clear the gradient of each trainable parameter."""
        for tensor in self.parameters():
            if not tensor.stop_gradient:
                tensor.clear_grad(set_to_zero)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Like `clear_gradients`, but leaves None by default."""
        self.clear_gradients(not set_to_none)

    def requires_grad_(self: _Self, requires_grad: bool = True) -> _Self:
        """Unfreeze or freeze every parameter."""
        for tensor in self.parameters():
            tensor.stop_gradient = not requires_grad
        return self

    def state_dict(
        self,
        destination: dict[str, Tensor] | None = None,
        include_sublayers: bool = True,
        structured_name_prefix: str = "",
        use_hook: bool = True,
        keep_vars: bool = True,
    ) -> dict[str, Any]:
        """Return the parameters and persistable buffers, not copied, by dotted name."""
        state = OrderedDict() if destination is None else destination
        for name, tensor in [*self._parameters.items(), *self._buffers.items()]:
            is_kept = name in self._parameters or name not in self._non_persistable_buffer_names_set
            if tensor is not None and is_kept:
                state[structured_name_prefix + name] = tensor if keep_vars else tensor.detach()
        for name, layer in self._sub_layers.items():
            if layer is not None and include_sublayers:
                prefix = f"{structured_name_prefix}{name}."
                state = Layer.state_dict(layer, state, True, prefix, use_hook, keep_vars)
        for hook in self._state_dict_hooks.values() if use_hook else ():
            changed = hook(state)
            state = state if changed is None else changed
        return state

    def set_state_dict(
        self, state_dict: Mapping[str, object], use_structured_name: bool = True
    ) -> tuple[list[str], list[str]]:
        """Load values, and return the missing and the unexpected keys.

        An entry that is missing, or has another shape, is skipped with a warning.
        """
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"Expected a state dict, not this {type(state_dict).__name__}. "
                "Get one from load(path), or from a layer's state_dict()."
            )
        missing, used, loads = [], set(), []
        for path, tensor in Layer.state_dict(self, use_hook=False).items():
            key = path if use_structured_name else tensor.name
            value = conversion.to_tensor(state_dict[key]) if key in state_dict else None
            if value is None or value.shape != tensor.shape:
                found = "it is missing" if value is None else f"its shape is {value.shape}"
                warnings.warn(f"Not loading {key} of shape {tensor.shape}: {found}.", stacklevel=2)
                missing.append(path)
            else:
                loads.append((tensor, value.astype(tensor.dtype)))
                used.add(key)
        # Last, so that an entry that raises leaves the layer as it was.
        for tensor, value in loads:
            tensor.set_value(value)
        return missing, [key for key in state_dict if key not in used]

    def load_state_dict(
        self, state_dict: Mapping[str, object], strict: bool = True
    ) -> IncompatibleKeys:
        """Like `set_state_dict`, but if `strict` the keys must match."""
        if strict and (unmatched := set(state_dict) ^ set(self.state_dict())):
            raise RuntimeError(f"These keys are missing or unexpected: {sorted(unmatched)}.")
        return IncompatibleKeys(*self.set_state_dict(state_dict))

    def to(
        self: _Self,
        device: Any = None,
        dtype: DTypeLike | None = None,
        blocking: bool | None = None,
    ) -> _Self:
        """Move parameters and buffers to `device`, and convert floating-point ones to `dtype`."""
        if isinstance(device, dtypes.DType) or device in [each.name for each in dtypes.ALL]:
            device, dtype = None, device
        for tensor in (*self.parameters(), *self.buffers()):
            parameter_state.convert(
                tensor, device, dtype if tensor.dtype.is_differentiable else None
            )
        for layer in self.sublayers(include_self=True) if dtype is not None else ():
            layer._dtype = dtype
        return self

    def astype(self: _Self, dtype: DTypeLike | None = None) -> _Self:
        """Convert floating-point parameters and buffers to `dtype`."""
        try:
            element = None if dtype is None else dtypes.as_dtype(dtype)
        except TypeError as error:
            raise call_errors.ArgumentError(*error.args) from None
        return self.to(dtype=element and dtype)

    def cpu(self: _Self) -> _Self:
        """Move parameters and buffers to the CPU."""
        return self.to(device="cpu")

    def cuda(self: _Self) -> _Self:
        """Move parameters and buffers to the GPU."""
        return self.to(device="gpu")

    def float(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to float32."""
        return self.to(dtype="float32")

    def double(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to float64."""
        return self.to(dtype="float64")

    def half(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to float16."""
        return self.to(dtype="float16")

    def bfloat16(self: _Self) -> _Self:
        """Convert floating-point parameters and buffers to bfloat16."""
        return self.to(dtype="bfloat16")

    def extra_repr(self) -> str:
        """Return the settings that ``repr`` shows."""
        return ""

    def __repr__(self) -> str:
        lines = [f"({name}): {layer!r}" for name, layer in self._sub_layers.items()]
        body = "".join("\n  " + line.replace("\n", "\n  ") for line in lines) + "\n" * bool(lines)
        return f"{type(self).__name__}({self.extra_repr()}{body})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Release 0.1 kept each member as an attribute too, and its tables as plain dicts.
        if type(state.get("_buffers")) is dict:
            tables = {kind: OrderedDict(state[kind]) for kind in _KINDS}
            members = {name for table in tables.values() for name in table}
            kept = [name for name in state if name not in members or hasattr(type(self), name)]
            state = {name: state[name] for name in kept} | tables
        vars(self).update(state)

    float16 = half
    set_dict = load_dict = set_state_dict
    register_forward_hook = register_forward_post_hook
    register_parameter = add_parameter
    add_module = register_module = add_sublayer
    get_submodule = get_parameter = get_buffer = get_sublayer
    set_submodule = set_sublayer
