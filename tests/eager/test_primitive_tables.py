"""No primitive is missing from a table."""

import inspect

import pytest

from oarlock.eager.core.tape import GRADIENT_RULES
from oarlock.executor.reference import KERNELS
from oarlock.ir import primitives
from oarlock.ir.shape_rules import SHAPE_RULES


@pytest.mark.parametrize("primitive", primitives.ALL.values(), ids=str)
def test_has_its_entries(primitive):
    assert primitive in SHAPE_RULES
    # The interpreter runs control flow itself, and `static` differentiates it.
    if not primitive.subgraphs:
        assert primitive in KERNELS
    if primitive.family != "control":
        assert primitive in GRADIENT_RULES


@pytest.mark.parametrize("primitive", primitives.ALL.values(), ids=str)
def test_the_shape_rule_takes_what_is_declared(primitive):
    operands, attributes = [None] * primitive.operand_count, dict.fromkeys(primitive.attributes)
    inspect.signature(SHAPE_RULES[primitive]).bind(primitive, *operands, **attributes)
