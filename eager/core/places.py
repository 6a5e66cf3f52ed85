"""Places: how users name devices, and how tensors move between them."""

from __future__ import annotations

import re

from oarlock.eager.core.modes import defaults, forbid_tracing
from oarlock.executor.devices import CPU, Device, gpu

__tracer_trusts__ = True


class Place:
    """The name of a device. Making one does not need the device to exist."""

    def __init__(self, name: str = "cpu") -> None:
        self._name = name

    def is_cpu_place(self) -> bool:
        """Return whether this is the CPU."""
        return self._name == "cpu"

    def is_gpu_place(self) -> bool:
        """Return whether this is a GPU."""
        return self._name != "cpu"

    def gpu_device_id(self) -> int:
        """Return the GPU's number."""
        return int(self._name.partition(":")[2] or 0)

    get_device_id = gpu_device_id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Place) and self._name == other._name

    def __hash__(self) -> int:
        return hash(self._name)

    def __repr__(self) -> str:
        return f"Place({self._name})"


class CPUPlace(Place):
    """The CPU."""

    def __init__(self) -> None:
        super().__init__("cpu")


class CUDAPlace(Place):
    """The NVIDIA GPU of a given number."""

    def __init__(self, id: int = 0) -> None:
        super().__init__(f"gpu:{id}")


PlaceLike = Place | Device | str | None


def as_device(place: PlaceLike) -> Device:
    """Return the device that a place or its name stands for; for None, the default one."""
    if place is None or isinstance(place, Device):
        return place or defaults.device
    name = place._name if isinstance(place, Place) else place
    match = re.fullmatch(r"cpu|(?:gpu|cuda)(?::(\d+))?", str(name).lower())
    if match is None:
        raise ValueError(f"There is no device {name!r}. Use 'cpu', 'gpu' or 'gpu:N'.")
    return CPU if match[0] == "cpu" else gpu(int(match[1] or 0))


def place_of(device: Device) -> Place:
    """Return the place that names `device`."""
    return CPUPlace() if device is CPU else CUDAPlace(int(device.name.partition(":")[2]))


def set_device(device: PlaceLike) -> Place:
    """Choose where new tensors are made: "cpu", "gpu" or "gpu:N"."""
    forbid_tracing("set_device()")
    defaults.device = as_device(device)
    return place_of(defaults.device)


def get_device() -> str:
    """Return the name of the device on which new tensors are made."""
    return defaults.device.name
