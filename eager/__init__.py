"""Tensors, the tape and the tensor functions. Internal: users reach them through `oarlock`."""

# `tensor` comes first: it imports the modules that its methods call.
from oarlock.eager import tensor  # isort: skip
from oarlock.eager import gradients, library_gradients

__all__ = ["gradients", "library_gradients", "tensor"]
