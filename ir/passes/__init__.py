"""Rewrites of a graph that keep its results."""

from oarlock.ir.passes.attention import recognise_attention
from oarlock.ir.passes.convolution import convolutions_as_matmul
from oarlock.ir.passes.dead_code import eliminate_dead_code
from oarlock.ir.passes.hoisting import hoist_from_scans
from oarlock.ir.passes.inlining import inline_composites
from oarlock.ir.passes.recompute import recompute_cheap_values
from oarlock.ir.passes.simplify import simplify
from oarlock.ir.passes.sums import merge_sums

__all__ = [
    "convolutions_as_matmul",
    "eliminate_dead_code",
    "hoist_from_scans",
    "inline_composites",
    "merge_sums",
    "recognise_attention",
    "recompute_cheap_values",
    "simplify",
]
