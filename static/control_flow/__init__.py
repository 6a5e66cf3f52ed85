"""Branches and loops that tensors decide, as nodes of a graph."""
