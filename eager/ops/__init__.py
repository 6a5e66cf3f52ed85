"""The tensor functions, in modules by subject. Each is a composition of primitives."""
