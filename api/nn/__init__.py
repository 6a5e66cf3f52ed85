"""Layers, by family. `functional` has the functions that they call."""

# ruff: noqa: F403, F405
from oarlock.eager.layer import Layer
from oarlock.eager.parameter import Parameter
from oarlock.nn import (
    activations,
    clip,
    containers,
    convolution,
    dense,
    dropout,
    functional,
    images,
    initializer,
    losses,
    normalization,
    padding,
    pooling,
)
from oarlock.nn.activations import *
from oarlock.nn.clip import *
from oarlock.nn.containers import *
from oarlock.nn.convolution import *
from oarlock.nn.dense import *
from oarlock.nn.dropout import *
from oarlock.nn.images import *
from oarlock.nn.losses import *
from oarlock.nn.normalization import *
from oarlock.nn.padding import *
from oarlock.nn.pooling import *

_FAMILIES = (
    activations,
    clip,
    containers,
    convolution,
    dense,
    dropout,
    images,
    losses,
    normalization,
    padding,
    pooling,
)
__all__ = ["Layer", "Parameter", "functional", "initializer"]
__all__ += [name for family in _FAMILIES for name in family.__all__]

# Paddle also takes PyTorch's spellings.
Module, ModuleDict, ModuleList, SiLU = Layer, LayerDict, LayerList, Silu
globals().update(
    {
        f"{name[:-1]}d": globals()[name]
        for name in __all__
        if name.startswith(("Conv", "AdaptiveMax", "LPPool", "Circular", "Constant", "Re"))
        and name.endswith("D")
    }
)
