"""Giving a tensor that a branch or a loop chose, and that outlives the call, its eager identity.

Where it is an older tensor, or another result, the script hands out that one. A run in which it
shares its memory in a way that the script cannot rebuild fails, and is repeated eagerly.

For ``return x if x.sum() > 0 else x * 2``, the graph also says which arm ran::

    tensor0 = <a new tensor with the merged values>
    if chosen == 1: tensor0 = x
"""

from __future__ import annotations

from typing import Any

from oarlock.eager.core import basic, handles, views
from oarlock.eager.core.handles import TensorCode
from oarlock.eager.core.modes import ModeContext
from oarlock.eager.core.storage import Storage
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.view_steps import ViewSteps, picks, steps_of
from oarlock.ir.graph import Value, symbols_in
from oarlock.static.recording import choices
from oarlock.static.recording.choices import Choice, ChosenEdge
from oarlock.static.recording.recorder import RecordedStorage, origins
from oarlock.tracer.replay.escaping_tensors import EscapingTensors, step_symbols
from oarlock.tracer.replay.unfolding import FoldedEdge
from oarlock.tracer.state.overlays import Express
from oarlock.tracer.state.trace import Trace

# The runs in which each of these choices is the number beside it.
_Cases = list[tuple[Choice, int]]


class ChosenTensors:
    """Writes the statements that follow the definitions of the escaping tensors."""

    def __init__(self, trace: Trace, escaping: EscapingTensors, express: Express) -> None:
        self._trace, self._script, self._escaping = trace, trace.script, escaping
        self._express = express
        self._settled: list[tuple[Tensor, str]] = []
        self._statements: dict[str, list[str]] = {}
        self._sources: dict[str, list[str]] = {}

    def settle(self) -> None:
        """Decide about the tensors that have come to escape, which may make older ones escape."""
        for tensor, name in self._escaping.tensors[len(self._settled) :]:
            self._statements[name], self._sources[name] = self.untracking(tensor, name), []
            self._settled.append((tensor, name))
        for tensor, name in self._settled:
            if handles.storage(tensor) not in origins(handles.storage(tensor)):
                self._settle(tensor, name)

    def untracking(self, tensor: Tensor, name: str) -> list[str]:
        """Return the statements that take a history away in the runs that have none eagerly."""
        edge = handles.history(tensor)
        if edge is None or (flag := choices.is_tracked(edge)) is True:
            return []
        code = TensorCode(name)
        return [f"if not {self._express(flag)}: {code.edge}, {code.stop_gradient} = None, True"]

    def statements(self) -> list[str]:
        """Return the statements, those of a tensor after those of what it may turn out to be."""
        done: dict[str, list[str]] = {}

        def visit(name: str) -> None:
            if name in self._statements and name not in done:
                for source in self._sources[name]:
                    visit(source)
                done[name] = self._statements[name]

        for name in self._statements:
            visit(name)
        folded = self._script.constant(FoldedEdge)
        marks = [
            f"{name}.__class__ = {folded}"
            for edge, name in self._escaping.edges.items()
            if isinstance(edge, ChosenEdge)
        ]
        return [*marks, *(line for lines in done.values() for line in lines)]

    def _settle(self, tensor: Tensor, name: str) -> None:
        storage, choice = handles.storage(tensor), self._trace.choices.behind(tensor)
        others = [
            (other, its_name)
            for other, its_name in self._settled
            if handles.storage(other) is not storage
        ]
        visible = set(self._trace.tensors.memories).union(
            *(self._storages(other) for other, _ in others)
        )
        if choice is None:
            if not visible.isdisjoint(origins(storage)):
                raise self._trace.refusal(
                    "A view outlives the call, and a tensor decides which part it shows.",
                    "Use a clone() of it.",
                )
            return
        is_whole = choice.tensor is tensor
        if self._trace.choices.may_be_strided(storage):
            self._keep_strides(tensor, name, choice)
        for number, x in choice.all.items():
            is_shared = not visible.isdisjoint(origins(handles.storage(x)))
            is_special = is_whole and self._has_state(x)
            if self._is_at_hand(x):
                if is_shared or is_special:
                    self._hand_out(tensor, name, self._express(x), [(choice, number)])
            elif is_special or (is_shared and self._is_derived(x)):
                self._rule_out([(choice, number)])
            elif is_shared:
                for other, its_name in others:
                    self._pair(tensor, name, number, other, its_name)

    def _keep_strides(self, tensor: Tensor, name: str, choice: Choice) -> None:
        """Deal with a choice that decides whether a reshape is a view or a copy."""
        if choice.tensor is not tensor:
            if sum(handles.storage(x) is handles.storage(tensor) for x, _ in self._settled) > 1:
                raise self._trace.refusal(
                    "Two results share memory or not, as a branch or a loop on a tensor decides.",
                    "Return a clone() of one.",
                )
            return
        for number, x in choice.all.items():
            if (view := handles.of(x).view) is not None and not view.is_contiguous:
                test = f"{self._express(choice.chosen)} == {number}"
                statement = f"if {test}: {self._escaping.as_strided(name)}"
                if statement not in self._statements[name]:
                    self._statements[name].insert(0, statement)

    def _storages(self, tensor: Tensor) -> set[Storage]:
        """Return the storages of which `tensor` has one in eager mode."""
        choice = self._trace.choices.behind(tensor)
        candidates = choice.all.values() if choice else ()
        return set().union(*(origins(handles.storage(x)) for x in (tensor, *candidates)))

    def _is_at_hand(self, x: Tensor) -> bool:
        """Return whether the script can make `x`, whichever way a run went."""
        storage = handles.storage(x)
        is_older = isinstance(storage, RecordedStorage) and storage.scope is self._trace.scopes[0]
        if not is_older or not isinstance(storage.data, Value):
            return False
        # A loop's placeholder, and a view of a size that an arm finds, exist only inside.
        is_visible = all(map(self._trace.is_visible, [storage.data, *picks(steps_of(x))]))
        return is_visible and not step_symbols(steps_of(x)) - self._outer_symbols()

    def _outer_symbols(self) -> set[str]:
        found = (node.new_symbols for node in self._trace.scopes[0].nodes)
        return set().union(*found, *(symbols_in(value.type) for value in self._trace.inputs))

    def _is_derived(self, x: Tensor) -> bool:
        """Return whether the memory of `x` is not that of a tensor made in an arm or a trip."""
        storage = handles.storage(x)
        assert isinstance(storage, RecordedStorage)
        return bool(storage.origins) or storage.scope is self._trace.scopes[0]

    def _has_state(self, x: Tensor) -> bool:
        """Return whether there is more to `x` than its values and where its gradient goes."""
        if self._trace.is_outside(x) or type(x) is not Tensor or vars(x):
            return True
        handle = handles.of(x)
        if handle.edge is None or handle.edge.node is None:
            has_gradient = handle.edge is not None and handle.edge.grad is not None
            return has_gradient or not handle.stop_gradient
        return handle.edge.retains or handle.stop_gradient

    def _hand_out(self, tensor: Tensor, name: str, source: str, cases: _Cases) -> None:
        """In the runs that `cases` describe, let `source` stand for the merged tensor."""
        action, view = f"{name} = {source}", handles.of(tensor).view
        if not self._trace.choices.of(tensor):
            if step_symbols(steps_of(tensor)) or picks(steps_of(tensor)):
                return self._rule_out(cases)
            is_linked = view is not None and view.base is not None
            layout = self._script.constant(steps_of(tensor)), str(is_linked)
            action = self._script.call(_share_memory, name, source, *layout)
        tests = [f"{self._express(choice.chosen)} == {number}" for choice, number in cases]
        if (statement := f"if {' and '.join(tests)}: {action}") not in self._statements[name]:
            self._statements[name].append(statement)
            self._sources[name].append(source)

    def _pair(self, tensor: Tensor, name: str, number: int, other: Tensor, its_name: str) -> None:
        """Deal with a candidate, made in an arm or a trip, whose memory `other` may have too."""
        mine, theirs = map(self._trace.choices.behind, (tensor, other))
        if mine is None or theirs is None:
            return
        # Of the two, a view gives way to a whole tensor, and otherwise the later to the earlier.
        rank = mine.tensor is not tensor, len(name), name
        if rank < (theirs.tensor is not other, len(its_name), its_name):
            return
        x = mine.all[number]
        for its_number, y in theirs.all.items():
            both_last = number in mine.candidates and its_number in theirs.candidates
            both_earlier = number in mine.earlier and its_number in theirs.earlier
            if handles.storage(x) is not handles.storage(y) or not (both_last or both_earlier):
                continue
            cases = [(mine, number), (theirs, its_number)]
            is_one_trip = number not in mine.earlier and its_number not in theirs.earlier
            if x is y and is_one_trip and theirs.tensor is other:
                self._hand_out(tensor, name, its_name, cases)
            else:
                self._rule_out(cases)

    def _rule_out(self, cases: _Cases) -> None:
        """Make the runs fail that `cases` describe."""
        differs: Any = False
        for choice, number in cases:
            differs = (choice.chosen != number) | differs
        basic.check(differs.tensor, differs.tensor, RuntimeError, "Two results share memory.")


def _share_memory(x: Tensor, source: Tensor, steps: ViewSteps, is_linked: bool) -> None:
    """Make `x`, which has the right values and history, that view of `source`."""
    with ModeContext("grad_enabled", is_linked):
        source = source if is_linked else views.alias(source)
        for step in steps:
            source = views.view(source, step.primitive, **step.attributes)
    new = handles.of(source)
    handles.restore(x, handles.of(x)._replace(storage=new.storage, view=new.view))
