"""Every public name is meant, has a docstring, and is used by a test."""

import inspect
import pickle
import pkgutil
import re
from pathlib import Path

import pytest
from public_names import MODULES

import oarlock as paddle
from oarlock import nn

each_module = pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)


def public(module):
    return {name: getattr(module, name) for name in module.__all__}


def definitions():
    """Return the names of each public function, class, method and property."""
    found = {}
    for module in MODULES:
        for name, item in public(module).items():
            members = [(name, item)]
            if inspect.isclass(item) and not issubclass(item, BaseException):
                members += inspect.getmembers(item)
            for key, member in members:
                member = member.fget if isinstance(member, property) else member
                member = inspect.unwrap(getattr(member, "__func__", member))
                is_ours = str(getattr(member, "__module__", "")).startswith("oarlock")
                if is_ours and callable(member) and not key.startswith("_"):
                    found.setdefault(member, set()).add(key)
    return found


@each_module
def test_what_a_module_defines_is_listed_or_private(module):
    own = [
        name
        for name, item in vars(module).items()
        if inspect.isfunction(item) or inspect.isclass(item)
        if item.__module__ == module.__name__ and not name.startswith("_")
    ]
    assert set(own) <= set(module.__all__)
    assert len(set(module.__all__)) == len(module.__all__)


@each_module
def test_docstrings(module):
    assert module.__doc__
    assert [name for name, item in public(module).items() if not item.__doc__] in ([], ["newaxis"])
    for item in filter(inspect.isclass, public(module).values()):
        for name, member in inspect.getmembers(item):
            if name[0] != "_" and (inspect.isfunction(member) or isinstance(member, property)):
                assert inspect.getdoc(member), f"{item.__name__}.{name}"


def test_every_module_without_an_underscore_is_public():
    found = {each.name for each in pkgutil.iter_modules([str(Path(__file__).parents[1] / "api")])}
    assert {name for name in found if name[0] != "_"} | {"static"} <= set(dir(paddle))


@each_module
def test_a_missing_name_points_to_the_manual(module):
    with pytest.raises(AttributeError, match="Oarlock does not have paddle.*compatibility.md"):
        module.absent  # noqa: B018
    ask = paddle.jit.to_static(lambda: hasattr(module, "absent"), full_graph=True)
    assert ask() is False


@each_module
def test_functions_and_classes_are_pickled_by_public_names(module):
    for item in public(module).values():
        if inspect.isfunction(item) or inspect.isclass(item):
            assert pickle.loads(pickle.dumps(item)) is item
            assert item.__module__ in [each.__name__ for each in MODULES] or item is paddle.dtype


def test_a_test_names_each():
    # A name in a test proves little, but one in no test is surely untested.
    sources = [path.read_text("utf-8") for path in Path(__file__).parent.rglob("*.py")]
    words = set(re.findall(r"\w+", " ".join(sources)))
    # The tables of layers and functionals build these names, and test that none is left out.
    words |= {name for name in nn.__all__ + nn.functional.__all__ if re.search(r"\d[dD]", name)}
    unnamed = [item.__qualname__ for item, names in definitions().items() if not names & words]
    assert sorted(unnamed) == []
