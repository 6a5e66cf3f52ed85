"""Differentiation: the gradient rules, and the backward pass that walks the tape."""
