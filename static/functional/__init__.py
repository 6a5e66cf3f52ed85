"""Transforms of functions: mapping one over rows, and its derivatives."""
