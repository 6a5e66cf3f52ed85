"""`einsum`: parsing its equation, and lowering it to sums and matrix products."""

from __future__ import annotations

import functools
import os
import string
from collections.abc import Sequence
from typing import NamedTuple

from oarlock.eager.core import basic
from oarlock.eager.core.dispatch import apply
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.ops import arithmetic, matrices
from oarlock.eager.ops.helpers import replaced
from oarlock.ir import dtypes, primitives as p, sizes
from oarlock.ir.errors import EquationError
from oarlock.ir.sizes import Size, differ, is_known, size_broadcast

__tracer_trusts__ = True
__all__ = ["einsum"]
# The axes that an ellipsis covers are labelled from this code point up, counting from the right.
_FIRST_HIDDEN = 0x100


class _Term(NamedTuple):
    """An operand, with one label for each of its axes."""

    tensor: Tensor
    labels: str

    def size(self, label: str) -> Size:
        return self.tensor.sizes[self.labels.index(label)]

    def arranged(self, *groups: str) -> Tensor:
        """Return the tensor with one axis for each group of labels; 1 for a label it lacks."""
        order = [self.labels.index(label) for label in "".join(groups) if label in self.labels]
        shape = [
            sizes.numel(self.size(label) for label in group if label in self.labels)
            for group in groups
        ]
        return basic.reshape(basic.transpose(self.tensor, order), shape)


def einsum(equation: str, *operands: Tensor) -> Tensor:
    """Return the sum of products that `equation` describes, in Einstein's notation."""
    if len(operands) == 1 and isinstance(operands[0], (list, tuple)):
        operands = tuple(operands[0])
    inputs, output = _parse(equation, [x.ndim for x in operands])
    dtype = functools.reduce(dtypes.promote, [x.dtype for x in operands])
    terms = [_without_repeats(basic.cast(x, dtype), labels) for x, labels in zip(operands, inputs)]
    extents = _extents(terms)
    # An axis of size 1 that broadcasts is as good as absent.
    terms = [
        _summed(
            term, {label for label in term.labels if term.size(label) != 1 or extents[label] == 1}
        )
        for term in terms
    ]
    for step in _order(terms, output, extents):
        first, *others = [terms.pop(position) for position in sorted(step, reverse=True)][::-1]
        while others:
            second = others.pop(0)
            first = _contract(
                first, second, set(output).union(*(term.labels for term in terms + others))
            )
        terms.append(first)
    return basic.copy(_summed(terms[0], set(output)).arranged(*output))


def _parse(equation: str, ranks: list[int]) -> tuple[list[str], str]:
    if not ranks:
        raise EquationError("At least one operand is expected.")
    left, *right = equation.replace(" ", "").split("->")
    if len(right) > 1:
        raise EquationError("Invalid equation: multiple `->` were found.")
    segments = left.split(",")
    if len(segments) != len(ranks):
        raise EquationError(
            f"Invalid equation: the number of operands is {len(ranks)}, "
            f"but found {len(segments)} segments in the label equation."
        )
    inputs = [_labels(segment, rank) for segment, rank in zip(segments, ranks)]
    used = "".join(inputs)
    hidden = "".join(sorted(set(used) - set(string.ascii_letters), reverse=True))
    if not right:
        return inputs, hidden + "".join(
            sorted(label for label in used if used.count(label) == 1 and label not in hidden)
        )
    if hidden and "..." not in right[0]:
        raise EquationError("Invalid equation: missing ellipsis in output labels.")
    output = _labels(right[0], len(right[0].replace("...", hidden)))
    if len(set(output)) != len(output):
        raise EquationError("Invalid equation: duplicate output labels are found.")
    if unknown := sorted(set(output) - set(used)):
        raise EquationError(f"Invalid equation: output label {unknown} not used by any input.")
    return inputs, output


def _labels(segment: str, rank: int) -> str:
    """Return one label for each axis."""
    letters = segment.replace("...", "", 1)
    for label in letters:
        if label == ".":
            raise EquationError("Invalid equation: `.` is found outside of an ellipsis.")
        if label not in string.ascii_letters:
            raise EquationError(
                f"Invalid equation: {label} is not a valid label, which should be letters."
            )
    spare = rank - len(letters)
    if spare < 0 or (spare and letters == segment):
        problem = "has too many labels" if spare < 0 else "misses dimensions"
        raise EquationError(
            f"Invalid equation: the label string '{segment}' {problem}. "
            f"Its operand has {rank} axes."
        )
    return segment.replace("...", "".join(chr(_FIRST_HIDDEN + i) for i in reversed(range(spare))))


def _without_repeats(x: Tensor, labels: str) -> _Term:
    """Take the diagonal wherever a label is repeated."""
    label = next((label for label in labels if labels.count(label) > 1), None)
    if label is None:
        return _Term(x, labels)
    # Paddle's switch back to its older einsum, which has no diagonals.
    if os.environ.get("FLAGS_new_einsum", "1").lower() in ("0", "false"):  # noqa: SIM112
        raise EquationError("Duplicate labels are not supported. Unset FLAGS_new_einsum.")
    first = labels.index(label)
    second = labels.index(label, first + 1)
    if differ(x.sizes[first], x.sizes[second]):
        raise EquationError(
            f"Invalid operands: repeated label {label} has axes of different sizes."
        )
    x = basic.reshape(x, replaced(x.sizes, second, x.sizes[first]))
    return _without_repeats(
        matrices.diagonal(x, 0, first, second), labels.replace(label, "", 2) + label
    )


def _extents(terms: list[_Term]) -> dict[str, Size]:
    extents: dict[str, Size] = {}
    for label in dict.fromkeys("".join(term.labels for term in terms)):
        for size in (term.size(label) for term in terms if label in term.labels):
            known = extents.get(label, 1)
            if is_known((size, known)) and size != known and 1 not in (size, known):
                raise EquationError(
                    f"Invalid operands: label {label if label.isascii() else '...'} corresponds to "
                    f"non-broadcastable dimensions. Their sizes are {known} and {size}."
                )
            extents[label] = size_broadcast(known, size)
    return extents


def _order(terms: list[_Term], output: str, extents: dict[str, Size]) -> Sequence[Sequence[int]]:
    """Return the positions of the terms that each step replaces by their product, at the end."""
    if len(terms) < 3:
        return [range(len(terms))]
    import opt_einsum

    # An unknown size is usually a batch.
    guesses = {
        label: max(size, 1) if isinstance(size, int) else 64 for label, size in extents.items()
    }
    equation = ",".join(term.labels for term in terms) + "->" + output
    shapes = [tuple(guesses[label] for label in term.labels) for term in terms]
    return opt_einsum.contract_path(equation, *shapes, shapes=True)[0]


def _summed(term: _Term, kept: set[str]) -> _Term:
    axes = tuple(axis for axis, label in enumerate(term.labels) if label not in kept)
    if not axes:
        return term
    return _Term(
        apply(p.reduce_sum, term.tensor, axes=axes, keepdim=False),
        "".join(label for label in term.labels if label in kept),
    )


def _contract(a: _Term, b: _Term, needed: set[str]) -> _Term:
    a, b = _summed(a, needed | set(b.labels)), _summed(b, needed | set(a.labels))
    batch = "".join(label for label in a.labels if label in b.labels and label in needed)
    inner = "".join(label for label in a.labels if label in b.labels and label not in needed)
    rows = "".join(label for label in a.labels if label not in b.labels)
    columns = "".join(label for label in b.labels if label not in a.labels)
    labels = batch + rows + columns
    if not inner:
        return _Term(a.arranged(*labels) * b.arranged(*labels), labels)
    product = arithmetic.matmul(a.arranged(*batch, rows, inner), b.arranged(*batch, inner, columns))
    return _Term(
        basic.reshape(product, (*product.sizes[:-2], *map(a.size, rows), *map(b.size, columns))),
        labels,
    )
