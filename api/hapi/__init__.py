"""The high-level interface: `Model`, which trains a layer, and `summary`, which describes one."""

from oarlock.eager.missing_names import refuse_others
from oarlock.hapi.model import Model
from oarlock.hapi.model_summary import summary

__all__ = ["Model", "summary"]


refuse_others(__name__)
