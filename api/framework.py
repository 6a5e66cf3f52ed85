"""Older homes of a few names."""

from oarlock.eager.missing_names import refuse_others
from oarlock.eager.parameter import ParamAttr
from oarlock.eager.recorder import in_dynamic_mode

__all__ = ["ParamAttr", "in_dynamic_mode"]

refuse_others(__name__)
