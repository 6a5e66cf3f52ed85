"""The recorder of graphs, the slots that its scopes undo, and what it knows of merged tensors."""
