"""Older homes of a few names, and the classes that users receive but seldom name."""

from oarlock.eager.core.recorder import in_dynamic_mode
from oarlock.eager.layers.members import HookHandle
from oarlock.eager.layers.parameter import ParamAttr
from oarlock.eager.publishing import publish
from oarlock.eager.settings import RandomState

__all__ = ["HookHandle", "ParamAttr", "RandomState", "in_dynamic_mode"]

publish(__name__)
