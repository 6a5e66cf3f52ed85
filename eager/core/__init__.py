"""Tensors, and the one path that every operation on them takes: to a kernel or a recorder."""
