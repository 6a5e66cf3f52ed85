"""Layers, by family. `functional` has the functions that they call."""

# ruff: noqa: F403, F405
from oarlock.eager.layers.layer import Layer as Layer
from oarlock.eager.layers.parameter import Parameter as Parameter
from oarlock.eager.publishing import publish as _publish
from oarlock.nn import functional as functional, initializer as initializer, utils as utils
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
from oarlock.nn.sync_normalization import *
from oarlock.nn.transformer import *

# Paddle also takes PyTorch's spellings.
AdaptiveMaxPool1d = AdaptiveMaxPool1D
AdaptiveMaxPool2d = AdaptiveMaxPool2D
AdaptiveMaxPool3d = AdaptiveMaxPool3D
CircularPad1d = CircularPad1D
CircularPad2d = CircularPad2D
CircularPad3d = CircularPad3D
ConstantPad1d = ConstantPad1D
ConstantPad2d = ConstantPad2D
ConstantPad3d = ConstantPad3D
Conv1d = Conv1D
Conv2d = Conv2D
Conv3d = Conv3D
LPPool1d = LPPool1D
LPPool2d = LPPool2D
Module = Layer
ModuleDict = LayerDict
ModuleList = LayerList
ReflectionPad1d = ReflectionPad1D
ReflectionPad2d = ReflectionPad2D
ReflectionPad3d = ReflectionPad3D
ReplicationPad1d = ReplicationPad1D
ReplicationPad2d = ReplicationPad2D
ReplicationPad3d = ReplicationPad3D
SiLU = Silu

_publish(__name__, functional, initializer, utils)
