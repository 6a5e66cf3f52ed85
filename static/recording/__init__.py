"""Recording operations into a graph, in nested scopes whose writes can be undone."""
