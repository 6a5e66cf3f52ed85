"""Makes ``import paddle`` give Oarlock. `oarlock run` and `oarlock enable` put it on the path."""

import sys

import oarlock

del sys.modules[__name__]
oarlock.install_as_paddle()
