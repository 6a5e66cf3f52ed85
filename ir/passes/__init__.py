"""Rewrites of a graph that keep its results."""

from oarlock.ir.passes.dead_code import eliminate_dead_code

__all__ = ["eliminate_dead_code"]
