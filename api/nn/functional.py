"""The functions behind the layers, for use without a layer."""

# ruff: noqa: F403
from oarlock.eager.exports.functions import sigmoid as sigmoid, tanh as tanh, tanh_ as tanh_
from oarlock.eager.nn_ops.activations import *
from oarlock.eager.nn_ops.adaptive_pooling import *
from oarlock.eager.nn_ops.attention import *
from oarlock.eager.nn_ops.classification import *
from oarlock.eager.nn_ops.convolution import *
from oarlock.eager.nn_ops.dense import *
from oarlock.eager.nn_ops.dropout import *
from oarlock.eager.nn_ops.losses import *
from oarlock.eager.nn_ops.normalization import *
from oarlock.eager.nn_ops.padding import *
from oarlock.eager.nn_ops.pooling import *
from oarlock.eager.nn_ops.rearranging import *
from oarlock.eager.nn_ops.resampling import *
from oarlock.eager.nn_ops.sequence_losses import *
from oarlock.eager.ops.public import wrap_functions as _wrap_functions
from oarlock.eager.publishing import publish as _publish

_wrap_functions(globals(), __name__)
_publish(__name__)
