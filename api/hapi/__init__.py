"""The high-level interface: `Model`, which trains a layer, and `summary`, which describes one."""

from oarlock.eager.publishing import publish
from oarlock.hapi.model import Model
from oarlock.hapi.model_summary import summary

__all__ = ["Model", "summary"]


publish(__name__)
