"""Learning on graphs: messages along edges, reductions over segments, and sampled neighbours."""

# ruff: noqa: F403
from oarlock.eager.publishing import publish as _publish
from oarlock.geometric.messages import *
from oarlock.geometric.neighbours import *

_publish(__name__)
