"""What a user is told on asking for a name of Paddle's that Oarlock does not have."""

import difflib
import sys
from collections.abc import Iterable
from typing import NoReturn

# For the names that programs most often ask for: why not, and what to do.
_REMEDIES = {
    "paddle.autograd.saved_tensors_hooks": (
        "To keep less for a backward pass, convert the model with jit.to_static, "
        "which recomputes what is cheap."
    ),
    "paddle.fluid": "Paddle 3 has none either. Use paddle.nn, paddle.static and paddle.base.",
    "paddle.jit.set_code_level": "No source is rewritten. jit.show() gives the graph and its code.",
    "paddle.jit.set_verbosity": "jit.explain() says what was captured, and what was not.",
    "paddle.optim": "The optimizers are in paddle.optimizer.",
    "paddle.utils.data": "Datasets and loaders are in paddle.io.",
    "paddle.utils.run_check": "The command `oarlock info` shows what is installed and found.",
    "paddle.version": "paddle.__version__ is Oarlock's own. It follows the API of Paddle 3.3.",
    "paddle.vision": "Read the images with another library, and serve them with paddle.io.Dataset.",
}


def message(name: str, known: Iterable[str] = ()) -> str:
    """Return the text of the error for a dotted name, whose module has the `known` names."""
    theirs = name.replace("oarlock", "paddle", 1)
    by_lowercase = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.rpartition(".")[2].lower(), by_lowercase, 1, 0.85)
    guess = f"The closest name is {by_lowercase[close[0]]}." if close else ""
    remedy = _REMEDIES.get(theirs, guess)
    parts = f"Oarlock does not have {theirs}.", remedy, "docs/compatibility.md lists what it lacks."
    return " ".join(filter(None, parts))


def refuse_others(name: str) -> None:
    """Make a public module raise that error.

    A ``__getattr__`` in the module's own text would make type checkers accept any name.
    """
    module = sys.modules[name]

    def refuse(attribute: str) -> NoReturn:
        raise AttributeError(message(f"{name}.{attribute}", vars(module).get("__all__", ())))

    vars(module)["__getattr__"] = refuse
