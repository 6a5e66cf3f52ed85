"""The files that Oarlock reads and writes, as arrays and graphs. docs/formats.md defines them."""
