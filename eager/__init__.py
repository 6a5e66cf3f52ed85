"""Tensors, the tape and the tensor functions. Internal: users reach them through `oarlock`."""
