"""Layers that hold other layers, or parameters, in order or by key."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from oarlock.eager.core.tensor import Tensor
from oarlock.eager.layers.layer import Layer
from oarlock.eager.layers.members import Members
from oarlock.eager.layers.parameter import Parameter

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Layer):
    _holds: type = Layer

    @property
    def _items(self) -> Members:
        return self._sub_layers if self._holds is Layer else self._parameters

    def _put(self, key: str, item: Layer | Tensor | None) -> None:
        self._add(self._items, key, item, self._holds)

    def __len__(self) -> int:
        return len(self._items)


class _List(_Container):
    def __init__(self, items: Iterable[Layer | Tensor | None] | None = None) -> None:
        super().__init__()
        self.extend(() if items is None else items)

    def _key(self, index: Any) -> str:
        return index if isinstance(index, str) else list(self._items)[index]

    def _renumber(self, items: list[Any]) -> None:
        self._items.clear()
        self.extend(items)

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return self._of(list(self._items.values())[index])
        return self._items[self._key(index)]

    def _of(self, items: list[Any]) -> Any:
        return LayerList(items) if self._holds is Layer else ParameterList(items)

    def __setitem__(self, index: int | str | slice, item: Layer | Tensor | None) -> None:
        self._put(self._key(index), item)

    def __delitem__(self, index: int | slice) -> None:
        items = list(self)
        del items[index]
        self._renumber(items)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._items.values())

    def append(self, item: Layer | Tensor | None) -> Any:
        """Add an item at the end, and return this container."""
        number = len(self)
        while str(number) in self._items:
            number += 1
        self._put(str(number), item)
        return self

    def extend(self, items: Iterable[Layer | Tensor | None]) -> Any:
        """Add items at the end, and return this container."""
        for item in list(items):
            self.append(item)
        return self

    def insert(self, index: int, item: Layer | Tensor | None) -> None:
        """Add an item before position `index`."""
        items = list(self)
        items.insert(index, item)
        self._renumber(items)


class LayerList(_List):
    """A list of sublayers."""

    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__(sublayers)


class ParameterList(_List):
    """A list of parameters."""

    _holds = Parameter

    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__(parameters)


class Sequential(_List):
    """Calls layers one after another. Give layers, (name, layer) pairs, or one dict of them."""

    def __init__(self, *layers: Any) -> None:
        super().__init__()
        is_dict = len(layers) == 1 and isinstance(layers[0], Mapping)
        for layer in layers[0].items() if is_dict else layers:
            if not isinstance(layer, (list, tuple)):
                self.append(layer)
            elif len(layer) == 2 and isinstance(layer[0], str):
                self._put(*layer)
            else:
                raise ValueError("Sequential takes layers one by one. Write Sequential(*layers).")

    def _of(self, items: list[Any]) -> Sequential:
        return Sequential(*items)

    def __delitem__(self, index: int | str | slice) -> None:
        # As in Paddle, the other layers keep their names.
        del self._items[self._key(index)]

    def forward(self, input: Any) -> Any:
        for layer in self._sub_layers.values():
            input = layer(input)
        return input


class _Dict(_Container):
    def __init__(self, items: Any = None) -> None:
        super().__init__()
        self.update(() if items is None else items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __setitem__(self, key: str, item: Layer | Tensor | None) -> None:
        self._put(key, item)

    def __delitem__(self, key: str) -> None:
        del self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __contains__(self, key: str) -> bool:
        return key in self._items

    def keys(self) -> Iterable[str]:
        """Return the keys."""
        return self._items.keys()

    def values(self) -> Iterable[Any]:
        """Return the members."""
        return self._items.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """Return (key, member) pairs."""
        return self._items.items()

    def pop(self, key: str) -> Any:
        """Remove a member, and return it."""
        return self._items.pop(key)

    def clear(self) -> None:
        """Remove every member."""
        self._items.clear()

    def update(self, items: Any) -> None:
        """Add or replace members from a mapping, or from (key, member) pairs."""
        for key, item in list(items.items() if hasattr(items, "items") else items):
            self._put(key, item)


class LayerDict(_Dict):
    """A dict of sublayers."""

    def __init__(self, sublayers: Any = None) -> None:
        super().__init__(sublayers)


class ParameterDict(_Dict):
    """A dict of parameters."""

    _holds = Parameter

    def __init__(self, parameters: Any = None) -> None:
        super().__init__(parameters)
