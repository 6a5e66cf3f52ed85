"""`to_static`: following a function's source into a graph, with guards and side effects."""
