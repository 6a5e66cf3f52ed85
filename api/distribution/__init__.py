"""Probability distributions, invertible transforms of them, and divergences between them."""

# ruff: noqa: F403
from oarlock.distribution import (
    constraint as constraint,
    divergences as _divergences,  # noqa: F401
    transform as transform,
    variable as variable,
)
from oarlock.distribution.core import *
from oarlock.distribution.discrete import *
from oarlock.distribution.gamma_family import *
from oarlock.distribution.location_scale import *
from oarlock.distribution.multivariate import *
from oarlock.distribution.transform import *
from oarlock.distribution.wrappers import *
from oarlock.eager.publishing import publish as _publish

_publish(__name__, constraint, transform, variable)
