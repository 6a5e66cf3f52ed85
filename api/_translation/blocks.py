"""Applying the rules to a block's operations, and recording its branches and loops.

Both formats let a block assign to the variables around it. Those that it does assign to become
further results of the branch, or further state of the loop.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from typing import Any

import oarlock as paddle
from oarlock import Tensor
from oarlock._translation import table
from oarlock._translation.arrays import Listed, Packed, RaggedError, empty_like, packed
from oarlock._translation.recording import ExportRecorder, elements
from oarlock.ir.errors import SourceLine
from oarlock.ir.files.access import FileFormatError, require
from oarlock.ir.files.paddle.program import Block, Operation, Program
from oarlock.ir.sizes import Dim
from oarlock.static.control_flow.branching import as_condition, branch
from oarlock.static.control_flow.looping import loop

Variables = ChainMap[str, Any]
# Paddle gives a variable that has no value yet a float just above this, or else a 0-d zero.
_NO_VALUE = 1.771e27
_CONTROL = ("if", "while", "conditional_block", "select_input")


class Translator:
    """Records the operations of one program."""

    def __init__(self, program: Program, recorder: ExportRecorder, name: str) -> None:
        self._program, self._recorder = program, recorder
        self._rules = table.PIR if program.is_pir else table.OLD
        self._places = {
            operation: SourceLine(f"<{name}>", number, operation.name[:100])
            for number, operation in enumerate(program.block.walk(), 1)
        }
        others = [each for each in self._places if each.name not in _CONTROL]
        missing = {table.unsupported(each, self._rules.get(each.name)) for each in others}
        require(
            not (names := sorted(name[:100] for name in missing if name is not None)),
            f"it has operations that Oarlock does not run: {', '.join(names)}. "
            "Build the model from its source instead, and load its weights.",
        )

    def run(self, block: Block, variables: Variables) -> None:
        """Record a block, which reads and assigns to `variables`."""
        for operation in block.operations:
            place = self._recorder.place = self._places[operation]
            try:
                if operation.name in _CONTROL:
                    getattr(self, f"_{operation.name}")(operation, variables)
                else:
                    self._apply(operation, variables)
            except (FileFormatError, RaggedError):
                raise
            except Exception as error:
                cause = str(error).strip().rpartition("\n")[2][:300].rstrip(".")
                raise FileFormatError(
                    f"its operation {place.number}, {place.function}, cannot be translated "
                    f"({type(error).__name__}: {cause})."
                ) from error

    def _apply(self, operation: Operation, variables: Variables) -> None:
        found = self._rules[operation.name]
        results = table.call(found, operation, lambda name: _read(variables, name))
        for slot, result in zip(found.outputs or operation.outputs, results):
            names = operation.outputs.get(slot, [])
            is_spread = type(result) is list and not self._program.is_pir
            if names and result is not None:
                for name, item in zip(names, result if is_spread else [result], strict=True):
                    variables[name] = self._fitted(name, item)

    def _fitted(self, name: str, item: Any) -> Any:
        declared = self._program.types.get(name)
        if declared is None or not isinstance(item, Tensor):
            return item
        # Before version 2.5, Paddle gave one element the shape [1].
        return item.reshape([1]) if declared.shape == (1,) and not item.ndim else item

    def _record_block(
        self, block: Block, outer: Variables, given: dict[str, Any], wanted: Sequence[str]
    ) -> list[Any]:
        """Record a block, with variables of its own, and return those that are `wanted`."""
        place, inner = self._recorder.place, outer.new_child(given)
        self.run(block, inner)
        self._recorder.place = place
        return [_read(inner, name) if name else None for name in wanted]

    def _trial_results(
        self, block: Block, outer: Variables, given: dict[str, Any], wanted: Sequence[str]
    ) -> list[Any]:
        """Do `_record_block` in a scope that is dropped, to learn the kinds of the results."""
        self._recorder.open_scope()
        try:
            return self._record_block(block, outer, given, wanted)
        finally:
            self._recorder.close_scope()

    def _assigned(self, blocks: Sequence[Block], variables: Variables) -> list[str]:
        """Return the variables outside these blocks that they assign to."""
        names = {
            name: None
            for block in blocks
            for operation in block.walk()
            for slot in operation.outputs.values()
            for name in slot
        }
        return [name for name in names if name in variables]

    def _if(self, operation: Operation, variables: Variables) -> None:
        if_true, if_false = operation.blocks
        assigned = self._assigned(operation.blocks, variables)
        names = [(slot or [""])[0] for slot in operation.outputs.values()]
        arms = [(block, [*block.results, *assigned]) for block in (if_true, if_false)]
        self._record_branch(variables[operation.inputs[0][0]], arms, [*names, *assigned], variables)

    def _conditional_block(self, operation: Operation, variables: Variables) -> None:
        (block,), (test,) = operation.blocks, operation.inputs["Cond"]
        if elements(as_condition(variables[test])) == [False]:
            return
        assigned = self._assigned([block], variables)
        read = self._read_outside(block)
        new = [x for x in operation.outputs.get("Out", []) if x not in assigned and x in read]
        # The other arm is an operation of its own, and `select_input` never picks these values.
        for name, item in zip(new, self._trial_results(block, variables, {}, new) if new else ()):
            variables[name] = self._placeholder(item)
        arms = [(each, [*assigned, *new]) for each in (block, Block())]
        self._record_branch(variables[test], arms, [*assigned, *new], variables)

    def _read_outside(self, block: Block) -> set[str]:
        inside = set(block.walk())
        slots = [slot for x in self._places if x not in inside for slot in x.inputs.values()]
        return {name for slot in slots for name in slot} | dict(self._program.fetches).keys()

    def _fill_undefined(self, items: Sequence[object], others: Sequence[object]) -> list[Any]:
        """Replace each number that only stands for "no value yet" by zeros like the real value."""

        def is_stand_in(x: Any, real: Any) -> bool:
            known = elements(x) if isinstance(x, Tensor) and x.sizes in ((), (1,)) else None
            if not known or not isinstance(real, Tensor):
                return bool(known)
            if real.sizes not in ((), (1,)):
                return x.ndim != real.ndim or x.dtype is not real.dtype
            return x.dtype is not real.dtype and x.dtype.kind == "float" and known[0] > _NO_VALUE

        return [self._placeholder(b) if is_stand_in(a, b) else a for a, b in zip(items, others)]

    def _placeholder(self, like: object) -> Tensor | Listed:
        if not isinstance(like, Tensor):
            return Listed()
        sizes = (size for value in self._recorder.inputs for size in value.type.shape)
        symbols = {size.name for size in sizes if isinstance(size, Dim)}
        shape = [0 if isinstance(n, Dim) and not n.symbols <= symbols else n for n in like.sizes]
        return paddle.zeros(shape, like.dtype)

    def _select_input(self, operation: Operation, variables: Variables) -> None:
        (mask,), (if_false, if_true) = operation.inputs["Mask"], operation.inputs["X"]
        arms = [(Block(), [name]) for name in (if_true, if_false)]
        self._record_branch(variables[mask], arms, operation.outputs["Out"], variables)

    def _record_branch(
        self,
        test: Tensor,
        arms: Sequence[tuple[Block, list[str]]],
        names: Sequence[str],
        variables: Variables,
    ) -> None:
        """Assign to `names` the results of the first arm if `test` holds, else of the second."""

        def results(block: Block, wanted: list[str], others: Sequence[object] = ()) -> list[Any]:
            found = self._record_block(block, variables, {}, wanted)
            found = self._fill_undefined(found, others) if others else found
            return [self._fitted(*pair) for pair in zip(names, found, strict=True)]

        test = as_condition(test)
        if (known := elements(test)) is not None:
            variables.update(zip(names, results(*arms[not known[0]])))
            return
        tried = [self._trial_results(block, variables, {}, wanted) for block, wanted in arms]
        templates = _array_templates(*tried, stacks=False)

        def arm(side: int) -> tuple[Tensor, ...]:
            return _as_tensors(results(*arms[side], tried[1 - side]), templates)

        merged = branch(test, lambda: arm(0), lambda: arm(1))
        variables.update(zip(names, _from_tensors(merged, templates)))

    def _while(self, operation: Operation, variables: Variables) -> None:
        (body,) = operation.blocks
        assigned = self._assigned([body], variables)
        if self._program.is_pir:
            first = [name for (name,) in operation.inputs.values()]
            starts, ends = ["", *body.arguments], body.results
            names = ["", *(name for (name,) in operation.outputs.values())]
        else:
            first = starts = ends = names = operation.inputs["Condition"]
            assigned = [name for name in assigned if name not in first]
        first, starts, ends, names = ([*each, *assigned] for each in (first, starts, ends, names))
        initial = [_read(variables, name) for name in first]
        tried = self._trial_results(body, variables, dict(zip(starts, initial, strict=True)), ends)
        initial = self._fill_undefined(initial, tried)

        def record(templates: list[Packed | None]) -> list[Tensor | Packed]:
            def trip(state: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
                given = dict(zip(starts, _from_tensors(state, templates), strict=True))
                after = _as_tensors(self._record_block(body, variables, given, ends), templates)
                # One element may be 0-d at one end of the body, and a vector at the other.
                return tuple(
                    new.reshape(old.shape) if {old.sizes, new.sizes} == {(), (1,)} else new
                    for old, new in zip(state, after, strict=True)
                )

            last = loop(lambda state: as_condition(state[0]), trip, _as_tensors(initial, templates))
            return _from_tensors(last, templates)

        depth = len(self._recorder.scopes)
        try:
            # A stacked item is read without stopping the run to learn its size.
            results = record(_array_templates(initial, tried, stacks=True))
        except RaggedError:
            self._recorder.abandon_scopes(depth)
            results = record(_array_templates(initial, tried, stacks=False))
        variables.update(zip(names, results, strict=True))


def _read(variables: Variables, name: str) -> Any:
    if name not in variables:
        raise ValueError(f"nothing computes {name[:100]}")
    return variables[name]


def _array_templates(
    items: Sequence[Any], others: Sequence[Any], *, stacks: bool
) -> list[Packed | None]:
    """Return an empty array for each variable that holds one, given two of its contents."""
    return [
        None
        if isinstance(item, Tensor)
        else empty_like(other if _is_empty(item) else item, stacks=stacks)
        for item, other in zip(items, others, strict=True)
    ]


def _is_empty(array: object) -> bool:
    return isinstance(array, Listed) and not array.items


def _as_tensors(items: Sequence[Any], templates: Sequence[Packed | None]) -> tuple[Tensor, ...]:
    """Return the contents of variables as tensors, which a branch or a loop can carry."""
    tensors: list[Tensor] = []
    for item, template in zip(items, templates, strict=True):
        array = None if template is None else packed(item, template)
        tensors += [item] if array is None else [array.rows, array.bounds]
    return tuple(x.clone() for x in tensors)


def _from_tensors(
    state: Sequence[Tensor], templates: Sequence[Packed | None]
) -> list[Tensor | Packed]:
    rest = iter(state)
    return [
        next(rest) if x is None else Packed(next(rest), next(rest), x.is_stacked) for x in templates
    ]
