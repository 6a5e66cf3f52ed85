"""The functions behind the layers, which users know as `nn.functional`."""
