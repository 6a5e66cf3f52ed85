"""Random small programs and sequences of calls, run eagerly and converted, and compared.

With an odd seed, the vectors change their length from call to call, down to 0.

Run many with ``python tests/support/program_fuzzer.py FIRST_SEED COUNT``.
"""

import enum
import io
import itertools
import linecache
import logging
import random
import sys
import types
import warnings

import numpy as np
from modes import assert_same

import oarlock as paddle

TENSORS = ["x", "y", "a", "b"]
HEADER = """
import collections, enum, math, typing
import numpy as np

class Action(enum.IntEnum):
    KEEP = 1
    DROP = 2

class Output(collections.OrderedDict):
    def __init__(self, value):
        super().__init__()
        self["value"] = self.value = value

class Doubling(dict):
    def __getitem__(self, key):
        return 2 * dict.__getitem__(self, key)

@typing.runtime_checkable
class HasExtra(typing.Protocol):
    extra: float

doubling, kept = Doubling(gain=0.25), {}
scaled = np.frompyfunc(lambda v: v * SCALE, 1, 1)

def helper(t, k=2):
    if t.sum() > 0.5:
        return t * k
    return t - box.scale

def jittered(t):
    with paddle.no_grad():
        shift = t.mean() * draws.random()
    return paddle.sin(t) + shift

def f(x, y, n, flag):
    global COUNT
    a, b, k = x * 1.0, y + box.weight, 1
    parts = {"u": a * 2, "v": [b + 1]}
"""


class Writer:
    """Writes the source of one program."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loop_count = 0
        self.changes_size = seed % 2
        # How often a statement is about identity, or about a type that the tracer may not model.
        self.oddness = self.random.choice([0, 0.15, 0.4])
        self.reads, self.splits = self.random.choice([(0, False), (0.25, False), (0.4, True)])

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def name(self):
        return self.pick(*TENSORS)

    def size(self):
        length = self.pick(f"{self.name()}.shape[0]", f"len({self.name()})", "x.shape[-1]")
        forms = "{}", "{}", "({} // 2)", "({} >> 1)", "({} - 1)", "min({}, 3)", "divmod({}, 3)[1]"
        return self.pick(*forms, "math.ceil({} / 4)", "int(np.sqrt({}))").format(length)

    def sized(self, part):
        """Return a vector of the usual length, computed through others."""
        t, n = part(), self.size()
        return self.pick(
            f"paddle.concat([{t}[{n}:], {t}[:{n}]])",
            f"({t} + {part()}[:{n}].sum())",
            f"({t} * {part()}[:1].squeeze())",
            f"({t} + paddle.arange(x.shape[0], dtype='float64') / ({n} + 2))",
            f"({t}[:, None] * {part()}[None, :{n}]).sum(1)",
            f"paddle.nn.functional.softmax({t}[:, None] * {part()}[None]).matmul({part()})",
            f"({t} * {t}.squeeze().ndim)",
            f"({t} + {t}[{t} > 0.1].sum() / ({t}[{t} > 0.2].shape[0] + 1))",
            f"paddle.cumsum({t}, 0)",
            f"paddle.stack([{t}[j] * j for j in range(x.shape[0])] or [{t}.sum()])[: len(x)]",
        )

    def number(self):
        if self.changes_size and self.random.random() < 0.3:
            return self.size()
        return self.pick("0.5", "2", "-1.5", "k", "SCALE", "box.scale", "COUNT", "table['gain']")

    def tensor(self, depth=2):
        if depth == 0:
            return self.pick(
                *TENSORS, *TENSORS, "box.weight", "box.buffer", "weights[0]", "weights[-1]",
                "parts['u']", "parts['v'][0]", "box.last",
            )  # fmt: skip
        part = lambda: self.tensor(self.random.randrange(depth))  # noqa: E731
        if self.changes_size and self.random.random() < 0.2:
            return self.sized(part)
        return self.pick(
            lambda: f"({part()} + {part()})",
            lambda: f"({part()} * {self.number()})",
            lambda: f"paddle.tanh({part()} * {part()})",
            lambda: f"paddle.sin({part()})",
            lambda: f"({part()} - {part()}.mean())",
            lambda: f"({part()}.detach() * 1)",
            lambda: f"({part()}[::-1] * 1)",
            lambda: f"helper({part()})",
            lambda: f"({part()} * 1 if {self.condition(0)} else {part()} * 2)",
            lambda: f"({part()} + paddle.rand(y.shape, 'float64'))",
            lambda: f"sum(t * 0.5 for t in [{part()}, {part()}])",
            lambda: f"({part()} * paddle.to_tensor(array))",
        )

    def condition(self, depth=1):
        simple = [
            lambda: f"{self.name()}.sum() > {self.random.uniform(-1, 1):.3f}",
            lambda: f"{self.name()}[{self.random.randrange(3)}] < 0.123",
            lambda: self.pick("flag", "box.on", "COUNT % 2 == 0", "k > 1", "n > 1", "'e' in table"),
        ]
        if self.changes_size:
            simple.append(lambda: f"{self.size()} {self.pick('> 2', '== 1', '% 2', 'in {0, 4}')}")
        joined = [
            lambda: f"({self.condition(0)} {self.pick('and', 'or')} {self.condition(0)})",
            lambda: f"not {self.condition(0)}",
            lambda: f"-0.789 < {self.name()}.mean() < 0.456",
        ]
        return self.pick(*simple, *simple, *(joined if depth else ()))

    def alias(self):
        return self.pick(
            *[self.name] * 4, "box.weight", "box.buffer", lambda: self.tensor(1),
            lambda: f"{self.name()}{self.pick('[::-1]', '.reshape(y.shape)', '.detach()')}",
        )  # fmt: skip

    def chosen(self, *options):
        return f"({self.pick(*options)} if {self.condition(0)} else {self.pick(*options)})"

    def sharing(self):
        """Return a statement after which two names may be one tensor, or have one memory."""
        return self.pick(
            lambda: f"{self.name()} = {self.chosen(self.alias)}",
            lambda: f"{self.name()} = {self.alias()}",
            lambda: f"a = b = {self.tensor(1)}",
            lambda: f"a, b = b, paddle.sin({self.name()})",
            lambda: f"a = {self.tensor(1)}; b = a * a",
            lambda: "a, b, x, y = b, x, y, a * 0.5",
            lambda: f"box.last = {self.alias()}.detach()",
        )

    def prying(self):
        """Return a statement that asks more of a tensor than its values."""
        t, u = self.name(), self.name()
        return self.pick(
            f"k += {t}.stop_gradient",
            f"k += {t}.is_leaf",
            f"k += {t} is {u}",
            f"k += len({{id({t}), id({u})}})",
            f"k += len({{{t}: 1, {u}: 2}})",
            f"k += {t}.grad is None",
            f"k += getattr({t}, 'mark', 0)",
            f"{t}.mark = 2",
            f"{t}.stop_gradient = {self.pick(True, False)}",
            f"{t}.clear_grad()",
            f"{t}.stop_gradient or {t}.retain_grads()",
            f"{t}.stop_gradient or {t}.register_hook(lambda g: g * 2)",
            f"b = b + sum(g for g in paddle.grad(({t} * {u}).sum(), {t}, retain_graph=True,"
            " allow_unused=True) if g is not None)",
            f"fresh = {t}.detach() * 2; kept[id(fresh)] = fresh",
        )

    def foreign(self):
        """Return a statement with a type that is like one that the tracer models, but is not."""
        numbers = "Action.KEEP", "Action.DROP", "1j", "2j", "np.float32(0.1)", "0.1", "2 ** 61", "3"
        output = lambda: f"Output({self.alias()})"  # noqa: E731
        return self.pick(
            lambda: f"box.note = {self.chosen(*numbers)}{self.pick('', ' * 8')}",
            lambda: f"box.note = {self.chosen(output)}",
            lambda: f"a = {self.chosen(output)}.value",
            f"a = a * {self.pick('dict(doubling)', 'doubling', '{**doubling}')}['gain']",
            "a = a * scaled(0.5)",
            "k += isinstance(box, HasExtra)",
            "box.note = paddle.to_tensor(box.narrow)",
            "box.note = paddle.to_tensor([array, array])",
        )

    def reading(self):
        """Return a statement that reads a tensor's data, or gives NumPy work."""
        t, u = self.name(), self.name()
        return self.pick(
            f"box.total += {t}.sum().item() * k",
            f"{u} = {u} * (float({t}[0]) - 0.25)",
            f"k += int({t}.sum() > 0) + ({t}.numpy().max() > 0.321).item()",
            f"{u} = {u} + {t}[int({u}.argmax())]",
            f"{u} = {u} * 2 if np.isfinite({t}.numpy()).all() and {t}.tolist()[1] > 0.2 else {u}",
            f"{u} = {u} + paddle.to_tensor({t}.numpy() * 0.5)",
            f"{u} = {u} + paddle.to_tensor(np.tanh(array[::-1]) * COUNT)",
            f"{u} = {t}[order] + {u}[np.argsort(array)]",
            f"box.note = [{t}.tolist(), np.sort({u}.numpy())[1:], round({t}.mean().item(), 3)]",
            f"box.note = f'{{COUNT}}: {{{t}.sum():.3f}}'",
            f"print('at', k, f'{{{t}[1].item():+.2f}}', file=stream)",
            f"stream.write('%d %.2f;' % (COUNT, {t}.max()))",
            f"logger.warning('%s: %.2f', k, {t}.min())",
            f"assert {self.condition(0)} or flag, f'{{float({t}[2]):.2f}}'",
        )

    def splitting(self):
        """Return a statement that only Python can run."""
        t, u = self.name(), self.name()
        return self.pick(
            "k += next(ticks) % 2",
            f"{u} = {self.tensor(1)} * draws.random() + {t}",
            f"box.total += draws.random() * float({t}.sum())",
            f"{u} = jittered({t}) + {u}",
            f"{u} = {u} * float(np.unique({t}.numpy())[0])",
            f"{u} = {u} * [0.5, 2.0, -1.0][int({t}.argmax())]",
            f"{u} = {t} * 2 if draws.random() < 0.5 else {u}",
            "log.append(len(stream.getvalue()))",
            f"box.total += 1 / (next(ticks) % 5) + {t}.sum().item()",
        )

    def simple(self, is_nested):
        if self.random.random() < self.reads:
            return self.pick(self.reading, self.reading, self.splitting if self.splits else "pass")
        if self.random.random() < self.oddness:
            return self.pick(*[self.sharing] * 4, self.prying, self.prying, self.foreign)
        local = self.pick("a", "b")
        options = [
            *[lambda: f"{self.name()} = {self.tensor()}"] * 6,
            lambda: f"{self.name()} += {self.tensor(1)}",
            lambda: f"{local}[{self.random.randrange(3)}] = {self.tensor(1)}.sum()",
            lambda: f"{local}.add_({self.tensor(1)})",
            lambda: f"{local}[1:].scale_(0.5)",
            lambda: f"box.buffer.add_({self.tensor(1)}.detach())",
            lambda: f"box.last = {self.tensor(1)}.detach()",
            lambda: f"parts['u'] = {self.tensor(1)}",
            lambda: f"parts['v'][0] = {self.tensor(1)}",
            lambda: "k += 1",
            lambda: "COUNT += 1",
            lambda: self.pick(
                "a, b = b, a",
                f"{local} = {self.name()}",
                f"{local} = {self.name()}[:]",
                "x.scale_(0.5)",
                f"assert {self.condition(0)} or {self.condition(0)}",
                f"a = a * {self.name()}[n]",
            ),
        ]
        if not is_nested or self.random.random() < 0.1:
            options += [
                lambda: f"log.append({self.pick('k', 'COUNT', self.name)})",
                lambda: "table['e'] = table.get('e', 0) + 1",
            ]
        return self.pick(*options)

    def block(self, depth, in_loop=False):
        lines = []
        for _ in range(self.random.randint(1, 3 if depth else 5)):
            lines += self.statement(depth, in_loop)
        return ["    " + line for line in lines]

    def statement(self, depth, in_loop):
        roll = self.random.random()
        if depth >= 2 or roll < 0.6:
            return [self.simple(depth > 0)]
        inner = lambda looping=in_loop: self.block(depth + 1, looping)  # noqa: E731
        if roll < 0.74:
            other = ["else:", *inner()] if self.random.random() < 0.5 else []
            return [f"if {self.condition()}:", *inner(), *other]
        if roll < 0.84:
            jumps = [self.result(), self.result(), "raise KeyError('no')"]
            jump = self.pick(*jumps, *["break", "continue"] * 4 * in_loop)
            return [f"if {self.condition()}:", f"    {jump}"]
        if roll < 0.87:
            return ["with paddle.no_grad():", *inner()]
        if roll < 0.9:
            ending = self.pick("except KeyError:", "finally:")
            return ["try:", *inner(), ending, f"    {self.simple(True)}"]
        self.loop_count += 1
        i = f"i{self.loop_count}"
        head = self.pick(
            [f"for {i} in range(2):"],
            [f"for {i} in [1, 2]:"],
            [f"for {i} in range(n):"],
            [f"for {i} in range({self.size()}):", f"    {self.row_work(i)}"],
            [f"{i} = 0", f"while {i} < n:", f"    {i} += 1"],
            [f"{i} = 0", f"while {i} < 3 and {self.condition(0)}:", f"    {i} += 1"],
        )
        jump = [f"    if {self.condition(0)}:", f"        {self.pick('break', 'continue')}"]
        body = inner(True) + (jump + inner(True) if self.random.random() < 0.4 else [])
        return [*head, *body, *(["else:", *inner()] if self.random.random() < 0.15 else [])]

    def row_work(self, i):
        t, local = self.name(), self.pick("a", "b")
        return self.pick(
            f"{local}[{i}] = {t}[{i}] * 0.5",
            f"{local} = paddle.tanh({local} + {t}[{i}])",
            f"{local} = {local} - {t}[: {i} + 1].sum() / 8",
            "pass",
        )

    def result(self):
        if self.random.random() < 2 * self.oddness:
            return f"return {self.alias()}, {self.alias()}"
        return f"return {self.tensor(1)}, {self.pick('a + b', 'a * k', self.tensor)}"

    def source(self):
        lines = self.block(0)
        if self.random.random() < 0.2:
            lines.append("    (a * b).sum().backward(retain_graph=True)")
        return HEADER + "\n".join([*lines, f"    {self.result()}"]) + "\n"


def load(source, seed, convert):
    """Return the namespace of a new copy of the program."""
    name = f"<fuzzed program {seed}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    draw = np.random.RandomState(seed).standard_normal
    leaf = lambda: paddle.to_tensor(draw(3), stop_gradient=False)  # noqa: E731
    box = types.SimpleNamespace(scale=0.7, on=True, total=0.0, weight=leaf(), note=None)
    box.narrow = np.float64(0.1)
    box.buffer, box.last = paddle.to_tensor(draw(3)), paddle.to_tensor(draw(3))
    space = {"__name__": "fuzzed", "paddle": paddle, "box": box, "SCALE": 1.5, "COUNT": 0}
    space |= {"weights": [leaf(), leaf()], "table": {"gain": 2}, "log": [], "array": draw(3)}
    space |= {"ticks": itertools.count(1), "draws": random.Random(seed), "order": [2, 0, 1]}
    space |= {"stream": io.StringIO(), "logger": logging.Logger("fuzzed")}
    space["logger"].addHandler(logging.StreamHandler(space["stream"]))
    exec(compile(source, name, "exec"), space)
    space["f"] = convert(space["f"])
    return space


def edit(space, choice, length, draw):
    box = space["box"]
    edits = [
        lambda: space.update(SCALE=space["SCALE"] + 0.25),
        lambda: setattr(box, "scale", -box.scale),
        lambda: setattr(box, "on", not box.on),
        lambda: space["weights"].reverse(),
        lambda: space["weights"].append(paddle.to_tensor(draw(length), stop_gradient=False)),
        lambda: space["table"].update(gain=0.5),
        lambda: space["table"].pop("e", None),
        lambda: space["array"].fill(0.25),
        lambda: space["order"].reverse(),
        lambda: box.weight.set_value(draw(length)),
        lambda: setattr(box.weight, "stop_gradient", not box.weight.stop_gradient),
        lambda: box.weight.clear_grad(),
        lambda: setattr(box, "last", box.buffer),
        lambda: setattr(box, "extra", 1.0),
        lambda: setattr(box, "narrow", np.float64(draw())),
        lambda: setattr(box, "narrow", np.float32(draw())),
    ]
    if choice < len(edits):
        edits[choice]()


def resize(space, length, draw):
    """Give every vector that the program reads another length."""
    box = space["box"]
    leaf = lambda: paddle.to_tensor(draw(length), stop_gradient=False)  # noqa: E731
    box.weight, box.buffer, box.last = leaf(), leaf().detach(), leaf().detach()
    space["weights"][:] = [leaf() for _ in space["weights"]]
    space["array"] = draw(length)


def plain(item):
    if isinstance(item, paddle.Tensor):
        return [item.numpy(), item.stop_gradient, getattr(item, "mark", 0)]
    if isinstance(item, enum.Enum):
        return item.name
    if isinstance(item, dict):
        parts = [*item.items(), *getattr(item, "__dict__", {}).items()]
        return [type(item).__name__, [[key, plain(part)] for key, part in parts]]
    return [plain(part) for part in item] if isinstance(item, (list, tuple)) else item


def observe(space, seed):
    """Make a sequence of calls, and return everything that could be seen after each."""
    choices, draw = random.Random(seed), np.random.RandomState(seed + 1).standard_normal
    paddle.seed(seed)
    seen, earlier, box = [], [], space["box"]
    tracked = choices.random() < 0.7
    length = 3
    for _ in range(6 if seed % 2 else 5):
        if seed % 2 and choices.random() < 0.8:
            length = choices.choice([0, 1, 2, 3, 4, 4, 5, 5, 6, 7, 9])
            resize(space, length, draw)
        edit(space, choices.randrange(25), length, draw)
        leaves = [paddle.to_tensor(draw(length), stop_gradient=not tracked) for _ in range(2)]
        x, y = leaves[0] * 1, leaves[1] * 1
        x, y = choices.choice([(x, y)] * 8 + [(x, x), (x, x[::-1]), (box.buffer, y)])
        if choices.random() < 0.05:
            x = x.detach().clone()
            y = paddle.from_dlpack(paddle.to_dlpack(x))
        try:
            n = choices.choice([0, 1, 2, 2, 3])
            n = n if seed % 4 == 1 else paddle.to_tensor(n)
            results = space["f"](x, y, n, choices.random() < 0.8)
            earlier.append(results)
            loss = choices.choice([results[0].sum(), (results[0] * results[1]).sum() + x.sum()])
            if choices.random() < 0.2 and not (asked := choices.choice(results)).stop_gradient:
                seen.append(plain(paddle.grad(loss, asked, retain_graph=True, allow_unused=True)))
                asked.register_hook(lambda gradient: gradient * 0.5)
            if choices.random() < 0.2 and tracked and not loss.stop_gradient:
                (slope,) = paddle.grad(loss, leaves[0], create_graph=True, allow_unused=True)
                loss = loss if slope is None else loss + (slope * slope).sum()
            loss.backward(retain_graph=True)
        except (KeyError, AssertionError, IndexError, ValueError, ZeroDivisionError) as error:
            results = type(error).__name__
        gradients = [t.grad for t in (*leaves, box.weight, *space["weights"])]
        state = [x, y, box.buffer, box.last, space["COUNT"], space["table"], space["log"]]
        state.append([[a is b for b in (x, y, box.weight, box.buffer)] for a in results[:2]])
        state += [
            not isinstance(results, str) and results[0] is results[1],
            box.note,
            box.total,
            space["stream"].getvalue(),
            list(space["kept"].values()),
        ]
        seen.append(plain([results, gradients, state, earlier, paddle.rand([1])]))
        if not isinstance(results, str):
            # Whatever shares its memory with a result shows this write.
            with paddle.no_grad():
                choices.choice(results).scale_(0.75)
            seen.append(plain([results, state, box.weight]))
    return seen


def check_program(seed):
    """Compare one program's converted and eager behaviour. Return whether every trace was whole."""
    source = Writer(seed).source()
    want = observe(load(source, seed, lambda f: f), seed)
    space = load(source, seed, paddle.jit.to_static)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", paddle.jit.FallbackWarning)
        try:
            assert_same(observe(space, seed), want, rtol=1e-6, atol=1e-8)
        except Exception as error:
            raise AssertionError(f"seed {seed}:\n{source}\n{error}") from error
        finally:
            del linecache.cache[f"<fuzzed program {seed}>"]
    return bool(space["f"].graphs) and not caught


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    captured = failed = 0
    for seed in range(first, first + count):
        try:
            captured += check_program(seed)
        except AssertionError as error:
            failed += 1
            print(f"FAIL {seed}: {' '.join(str(error.__cause__).split())[:200]}", flush=True)
    print(f"{count} programs, {captured} captured whole, {failed} differ")
    sys.exit(bool(failed))
