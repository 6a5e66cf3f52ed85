"""Broadcasting sizes that are not known yet."""

from oarlock.ir.sizes import Dim, size_broadcast


def test_repeated_broadcasts_do_not_grow():
    a, b = Dim.fresh(), Dim.fresh()
    both = size_broadcast(a, b)
    assert size_broadcast(size_broadcast(b, both), a) == both
    assert both.substitute({a.name: 1, b.name: 5}) == 5
