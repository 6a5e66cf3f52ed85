"""Rewriting a function into pieces, around a statement that no graph can hold."""
