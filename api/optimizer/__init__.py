"""Optimizers, and in `lr` the schedules of their learning rates."""

from oarlock.eager.publishing import publish
from oarlock.optimizer import lr
from oarlock.optimizer.adam import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from oarlock.optimizer.descent import ASGD, SGD, Adadelta, Adagrad, Momentum, RMSProp, Rprop
from oarlock.optimizer.lbfgs import LBFGS
from oarlock.optimizer.optimizer import Optimizer

__all__ = [
    "ASGD",
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "Lamb",
    "Momentum",
    "NAdam",
    "Optimizer",
    "RAdam",
    "RMSProp",
    "Rprop",
    "lr",
]

publish(__name__)
