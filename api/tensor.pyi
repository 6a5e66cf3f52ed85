# Written by .ci/write_stubs.py. Do not edit.
# ruff: noqa
# fmt: off
from oarlock import *
from oarlock.linalg import *
import oarlock.tensor
attribute = oarlock.tensor
creation = oarlock.tensor
logic = oarlock.tensor
manipulation = oarlock.tensor
math = oarlock.tensor
random = oarlock.tensor
search = oarlock.tensor
stat = oarlock.tensor
