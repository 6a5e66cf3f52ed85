"""The functions of `nn.functional`, by subject. Each is a composition of primitives."""
