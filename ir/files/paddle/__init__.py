"""Reading PaddlePaddle's exports, in both formats, as plain data. Nothing in them is run."""
