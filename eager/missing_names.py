"""What a user is told on asking for a name of Paddle's that Oarlock does not have."""

import sys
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


def message(name: str) -> str:
    """Return the text of the error for a dotted name that starts with ``oarlock`` or ``paddle``."""
    theirs = name.replace("oarlock", "paddle", 1)
    remedy = f" {_REMEDIES[theirs]}" if theirs in _REMEDIES else ""
    # With no full stop, because Python may go on: ". Did you mean ...?"
    return f"Oarlock does not have {theirs}.{remedy} See docs/compatibility.md"


def refuse_others(name: str) -> None:
    """Make a public module raise that error.

    A ``__getattr__`` in the module's own text would make type checkers accept any name.
    """

    def refuse(attribute: str) -> NoReturn:
        raise AttributeError(message(f"{name}.{attribute}"))

    vars(sys.modules[name])["__getattr__"] = refuse
