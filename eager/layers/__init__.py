"""`Layer`, and the parameters that it owns."""
