"""Turning a finished trace into the function that repeats the call."""
