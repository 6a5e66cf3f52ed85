"""Following a function's syntax tree, with tensors that hold no data."""
