# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
import builtins
from collections.abc import Sequence
from typing import Any, overload

from oarlock.eager.functions.helpers import ShapeLike
from oarlock.eager.places import Place, PlaceLike
from oarlock.ir.dtypes import DTypeLike
from oarlock.eager.tensor import Tensor
import oarlock.eager.layer as _layer
import oarlock.nn.activations as _activations
import oarlock.nn.containers as _containers
import oarlock.nn.convolution as _convolution
import oarlock.nn.padding as _padding
import oarlock.nn.pooling as _pooling

from oarlock.nn.pooling import AdaptiveAvgPool1D as AdaptiveAvgPool1D
from oarlock.nn.pooling import AdaptiveAvgPool2D as AdaptiveAvgPool2D
from oarlock.nn.pooling import AdaptiveAvgPool3D as AdaptiveAvgPool3D
from oarlock.nn.loss import AdaptiveLogSoftmaxWithLoss as AdaptiveLogSoftmaxWithLoss
from oarlock.nn.pooling import AdaptiveMaxPool1D as AdaptiveMaxPool1D
AdaptiveMaxPool1d = _pooling.AdaptiveMaxPool1D
from oarlock.nn.pooling import AdaptiveMaxPool2D as AdaptiveMaxPool2D
AdaptiveMaxPool2d = _pooling.AdaptiveMaxPool2D
from oarlock.nn.pooling import AdaptiveMaxPool3D as AdaptiveMaxPool3D
AdaptiveMaxPool3d = _pooling.AdaptiveMaxPool3D
from oarlock.nn.dropout import AlphaDropout as AlphaDropout
from oarlock.nn.pooling import AvgPool1D as AvgPool1D
from oarlock.nn.pooling import AvgPool2D as AvgPool2D
from oarlock.nn.pooling import AvgPool3D as AvgPool3D
from oarlock.nn.loss import BCELoss as BCELoss
from oarlock.nn.loss import BCEWithLogitsLoss as BCEWithLogitsLoss
from oarlock.nn.normalization import BatchNorm as BatchNorm
from oarlock.nn.normalization import BatchNorm1D as BatchNorm1D
from oarlock.nn.normalization import BatchNorm2D as BatchNorm2D
from oarlock.nn.normalization import BatchNorm3D as BatchNorm3D
from oarlock.nn.decoding import BeamSearchDecoder as BeamSearchDecoder
from oarlock.nn.recurrent import BiRNN as BiRNN
from oarlock.nn.dense import Bilinear as Bilinear
from oarlock.nn.activations import CELU as CELU
from oarlock.nn.loss import CTCLoss as CTCLoss
from oarlock.nn.images import ChannelShuffle as ChannelShuffle
from oarlock.nn.padding import CircularPad1D as CircularPad1D
CircularPad1d = _padding.CircularPad1D
from oarlock.nn.padding import CircularPad2D as CircularPad2D
CircularPad2d = _padding.CircularPad2D
from oarlock.nn.padding import CircularPad3D as CircularPad3D
CircularPad3d = _padding.CircularPad3D
from oarlock.nn.clip import ClipGradByGlobalNorm as ClipGradByGlobalNorm
from oarlock.nn.clip import ClipGradByNorm as ClipGradByNorm
from oarlock.nn.clip import ClipGradByValue as ClipGradByValue
from oarlock.nn.padding import ConstantPad1D as ConstantPad1D
ConstantPad1d = _padding.ConstantPad1D
from oarlock.nn.padding import ConstantPad2D as ConstantPad2D
ConstantPad2d = _padding.ConstantPad2D
from oarlock.nn.padding import ConstantPad3D as ConstantPad3D
ConstantPad3d = _padding.ConstantPad3D
from oarlock.nn.convolution import Conv1D as Conv1D
from oarlock.nn.convolution import Conv1DTranspose as Conv1DTranspose
Conv1d = _convolution.Conv1D
from oarlock.nn.convolution import Conv2D as Conv2D
from oarlock.nn.convolution import Conv2DTranspose as Conv2DTranspose
Conv2d = _convolution.Conv2D
from oarlock.nn.convolution import Conv3D as Conv3D
from oarlock.nn.convolution import Conv3DTranspose as Conv3DTranspose
Conv3d = _convolution.Conv3D
from oarlock.nn.loss import CosineEmbeddingLoss as CosineEmbeddingLoss
from oarlock.nn.dense import CosineSimilarity as CosineSimilarity
from oarlock.nn.loss import CrossEntropyLoss as CrossEntropyLoss
from oarlock.nn.dropout import Dropout as Dropout
from oarlock.nn.dropout import Dropout2D as Dropout2D
from oarlock.nn.dropout import Dropout3D as Dropout3D
from oarlock.nn.activations import ELU as ELU
from oarlock.nn.dense import Embedding as Embedding
from oarlock.nn.dropout import FeatureAlphaDropout as FeatureAlphaDropout
from oarlock.nn.dense import Flatten as Flatten
from oarlock.nn.images import Fold as Fold
from oarlock.nn.pooling import FractionalMaxPool2D as FractionalMaxPool2D
from oarlock.nn.pooling import FractionalMaxPool3D as FractionalMaxPool3D
from oarlock.nn.activations import GELU as GELU
from oarlock.nn.activations import GLU as GLU
from oarlock.nn.recurrent import GRU as GRU
from oarlock.nn.recurrent_cells import GRUCell as GRUCell
from oarlock.nn.loss import GaussianNLLLoss as GaussianNLLLoss
from oarlock.nn.normalization import GroupNorm as GroupNorm
from oarlock.nn.loss import HSigmoidLoss as HSigmoidLoss
from oarlock.nn.activations import Hardshrink as Hardshrink
from oarlock.nn.activations import Hardsigmoid as Hardsigmoid
from oarlock.nn.activations import Hardswish as Hardswish
from oarlock.nn.activations import Hardtanh as Hardtanh
from oarlock.nn.loss import HingeEmbeddingLoss as HingeEmbeddingLoss
from oarlock.nn.dense import Identity as Identity
from oarlock.nn.normalization import InstanceNorm1D as InstanceNorm1D
from oarlock.nn.normalization import InstanceNorm2D as InstanceNorm2D
from oarlock.nn.normalization import InstanceNorm3D as InstanceNorm3D
from oarlock.nn.loss import KLDivLoss as KLDivLoss
from oarlock.nn.loss import L1Loss as L1Loss
from oarlock.nn.pooling import LPPool1D as LPPool1D
LPPool1d = _pooling.LPPool1D
from oarlock.nn.pooling import LPPool2D as LPPool2D
LPPool2d = _pooling.LPPool2D
from oarlock.nn.recurrent import LSTM as LSTM
from oarlock.nn.recurrent_cells import LSTMCell as LSTMCell
from oarlock.eager.layer import Layer as Layer
from oarlock.nn.containers import LayerDict as LayerDict
from oarlock.nn.containers import LayerList as LayerList
from oarlock.nn.normalization import LayerNorm as LayerNorm
from oarlock.nn.activations import LeakyReLU as LeakyReLU
from oarlock.nn.dense import Linear as Linear
from oarlock.nn.normalization import LocalResponseNorm as LocalResponseNorm
from oarlock.nn.activations import LogSigmoid as LogSigmoid
from oarlock.nn.activations import LogSoftmax as LogSoftmax
from oarlock.nn.loss import MSELoss as MSELoss
from oarlock.nn.loss import MarginRankingLoss as MarginRankingLoss
from oarlock.nn.pooling import MaxPool1D as MaxPool1D
from oarlock.nn.pooling import MaxPool2D as MaxPool2D
from oarlock.nn.pooling import MaxPool3D as MaxPool3D
from oarlock.nn.pooling import MaxUnPool1D as MaxUnPool1D
from oarlock.nn.pooling import MaxUnPool2D as MaxUnPool2D
from oarlock.nn.pooling import MaxUnPool3D as MaxUnPool3D
from oarlock.nn.activations import Maxout as Maxout
from oarlock.nn.activations import Mish as Mish
Module = _layer.Layer
ModuleDict = _containers.LayerDict
ModuleList = _containers.LayerList
from oarlock.nn.attention import MultiHeadAttention as MultiHeadAttention
from oarlock.nn.loss import MultiLabelMarginLoss as MultiLabelMarginLoss
from oarlock.nn.loss import MultiLabelSoftMarginLoss as MultiLabelSoftMarginLoss
from oarlock.nn.loss import MultiMarginLoss as MultiMarginLoss
from oarlock.nn.loss import NLLLoss as NLLLoss
from oarlock.nn.activations import PReLU as PReLU
from oarlock.nn.padding import Pad1D as Pad1D
from oarlock.nn.padding import Pad2D as Pad2D
from oarlock.nn.padding import Pad3D as Pad3D
from oarlock.nn.dense import PairwiseDistance as PairwiseDistance
from oarlock.eager.parameter import Parameter as Parameter
from oarlock.nn.containers import ParameterDict as ParameterDict
from oarlock.nn.containers import ParameterList as ParameterList
from oarlock.nn.images import PixelShuffle as PixelShuffle
from oarlock.nn.images import PixelUnshuffle as PixelUnshuffle
from oarlock.nn.loss import PoissonNLLLoss as PoissonNLLLoss
from oarlock.nn.recurrent import RNN as RNN
from oarlock.nn.recurrent_cells import RNNCellBase as RNNCellBase
from oarlock.nn.loss import RNNTLoss as RNNTLoss
from oarlock.nn.activations import RReLU as RReLU
from oarlock.nn.activations import ReLU as ReLU
from oarlock.nn.activations import ReLU6 as ReLU6
from oarlock.nn.padding import ReflectionPad1D as ReflectionPad1D
ReflectionPad1d = _padding.ReflectionPad1D
from oarlock.nn.padding import ReflectionPad2D as ReflectionPad2D
ReflectionPad2d = _padding.ReflectionPad2D
from oarlock.nn.padding import ReflectionPad3D as ReflectionPad3D
ReflectionPad3d = _padding.ReflectionPad3D
from oarlock.nn.padding import ReplicationPad1D as ReplicationPad1D
ReplicationPad1d = _padding.ReplicationPad1D
from oarlock.nn.padding import ReplicationPad2D as ReplicationPad2D
ReplicationPad2d = _padding.ReplicationPad2D
from oarlock.nn.padding import ReplicationPad3D as ReplicationPad3D
ReplicationPad3d = _padding.ReplicationPad3D
from oarlock.nn.activations import SELU as SELU
from oarlock.nn.containers import Sequential as Sequential
SiLU = _activations.Silu
from oarlock.nn.activations import Sigmoid as Sigmoid
from oarlock.nn.activations import Silu as Silu
from oarlock.nn.recurrent import SimpleRNN as SimpleRNN
from oarlock.nn.recurrent_cells import SimpleRNNCell as SimpleRNNCell
from oarlock.nn.loss import SmoothL1Loss as SmoothL1Loss
from oarlock.nn.loss import SoftMarginLoss as SoftMarginLoss
from oarlock.nn.activations import Softmax as Softmax
from oarlock.nn.activations import Softmax2D as Softmax2D
from oarlock.nn.activations import Softplus as Softplus
from oarlock.nn.activations import Softshrink as Softshrink
from oarlock.nn.activations import Softsign as Softsign
from oarlock.nn.normalization import SpectralNorm as SpectralNorm
from oarlock.nn.activations import Swish as Swish
from oarlock.nn.activations import Tanh as Tanh
from oarlock.nn.activations import Tanhshrink as Tanhshrink
from oarlock.nn.activations import ThresholdedReLU as ThresholdedReLU
from oarlock.nn.transformer import Transformer as Transformer
from oarlock.nn.transformer import TransformerDecoder as TransformerDecoder
from oarlock.nn.transformer import TransformerDecoderLayer as TransformerDecoderLayer
from oarlock.nn.transformer import TransformerEncoder as TransformerEncoder
from oarlock.nn.transformer import TransformerEncoderLayer as TransformerEncoderLayer
from oarlock.nn.loss import TripletMarginLoss as TripletMarginLoss
from oarlock.nn.loss import TripletMarginWithDistanceLoss as TripletMarginWithDistanceLoss
from oarlock.nn.dense import Unflatten as Unflatten
from oarlock.nn.images import Unfold as Unfold
from oarlock.nn.images import Upsample as Upsample
from oarlock.nn.images import UpsamplingBilinear2D as UpsamplingBilinear2D
from oarlock.nn.images import UpsamplingNearest2D as UpsamplingNearest2D
from oarlock.nn.padding import ZeroPad1D as ZeroPad1D
from oarlock.nn.padding import ZeroPad2D as ZeroPad2D
from oarlock.nn.padding import ZeroPad3D as ZeroPad3D
from oarlock.nn.decoding import dynamic_decode as dynamic_decode
from oarlock.nn import functional as functional
from oarlock.nn import initializer as initializer
from oarlock.nn import utils as utils
