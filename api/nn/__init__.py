"""Layers, by family. `functional` has the functions that they call."""

# ruff: noqa: F403, F405
from oarlock._missing import refuse_others
from oarlock.eager.layer import Layer
from oarlock.eager.parameter import Parameter
from oarlock.nn import functional, initializer, utils
from oarlock.nn.activations import *
from oarlock.nn.attention import *
from oarlock.nn.clip import *
from oarlock.nn.containers import *
from oarlock.nn.convolution import *
from oarlock.nn.decoding import *
from oarlock.nn.dense import *
from oarlock.nn.dropout import *
from oarlock.nn.images import *
from oarlock.nn.loss import *
from oarlock.nn.normalization import *
from oarlock.nn.padding import *
from oarlock.nn.pooling import *
from oarlock.nn.recurrent import *
from oarlock.nn.recurrent_cells import *
from oarlock.nn.transformer import *

# Paddle also takes PyTorch's spellings.
Module, ModuleDict, ModuleList, SiLU = Layer, LayerDict, LayerList, Silu
for _family in (
    "Conv",
    "AdaptiveMaxPool",
    "LPPool",
    "CircularPad",
    "ConstantPad",
    "ReflectionPad",
    "ReplicationPad",
):
    globals().update(
        {
            f"{_family}{n}d": globals()[f"{_family}{n}D"]
            for n in "123"
            if f"{_family}{n}D" in globals()
        }
    )

__all__ = ["Layer", "Parameter", "dynamic_decode", "functional", "initializer", "utils"]
__all__ += [name for name in dir() if name[0].isupper() and name not in __all__]

__getattr__ = refuse_others(__name__)
