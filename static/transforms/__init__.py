"""Differentiating a recorded graph."""
