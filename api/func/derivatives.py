"""The derivatives of functions, as far as nested arguments go. `to_static` follows this code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from oarlock.eager.core.modes import enable_grad
from oarlock.eager.core.tensor import Tensor
from oarlock.eager.core.trees import leaves, map_leaves, with_leaves
from oarlock.eager.ops.creation import ones_like
from oarlock.func.mapping import require_options
from oarlock.static.functional.derivatives import (
    Linearisation,
    matrices,
    require_real,
    transposed,
)

_Function = Callable[..., Any]
_Positions = int | Sequence[int]


def _linearise(
    func: _Function, primals: Sequence[object], has_aux: bool
) -> tuple[Linearisation, Any, tuple[object, ...]]:
    """Return the derivative of ``func(*primals)``, its output, and a tuple of any other result."""
    linear = Linearisation(leaves(primals))
    with enable_grad():
        output = func(*with_leaves(primals, linear.inputs))
    aux: tuple[Any, ...] = ()
    if has_aux:
        if not isinstance(output, (tuple, list)) or len(output) != 2:
            raise TypeError("With has_aux=True, the function must return a pair (output, aux).")
        output, aux = output[0], (map_leaves(lambda item: _released(linear, item), output[1]),)
    return linear, with_leaves(output, linear.close(leaves(output))), aux


def _released(linear: Linearisation, item: object) -> object:
    return linear.released(item) if isinstance(item, Tensor) else item


def _in_order(tree: object, given: object) -> list[Any]:
    """Return the leaves of `given`, which nests as `tree` does, in the order of those of `tree`."""
    return leaves(map_leaves(lambda _, item: item, tree, given))


def _chosen(
    func: _Function, argnums: _Positions, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[_Function, Any]:
    """Return `func` as a function of one argument, what `argnums` picks; and that."""
    numbers = [argnums] if isinstance(argnums, int) else list(argnums)
    positions = [number % len(args) for number in numbers if -len(args) <= number < len(args)]
    if not numbers or len(set(positions)) != len(numbers):
        raise ValueError(
            f"argnums is {argnums}, and the call has {len(args)} positional arguments. "
            "Name at least one of those, and none twice."
        )

    def of_chosen(chosen: Any) -> Any:
        given = dict(zip(positions, [chosen] if isinstance(argnums, int) else chosen))
        return func(*[given.get(position, item) for position, item in enumerate(args)], **kwargs)

    picked = tuple([args[position] for position in positions])
    return of_chosen, picked[0] if isinstance(argnums, int) else picked


def vjp(func: _Function, *primals: object, has_aux: bool = False) -> tuple[Any, ...]:
    """Return ``func(*primals)``, and a function from a gradient for that to one for each primal.

    With `has_aux`, `func` returns a pair, whose second item comes back as a third result.
    """
    linear, output, aux = _linearise(func, primals, has_aux)

    def pull(cotangents: object) -> tuple[Any, ...]:
        return with_leaves(primals, linear.pull(_in_order(output, cotangents)))

    return output, pull, *aux


def jvp(
    func: _Function,
    primals: Sequence[object],
    tangents: Sequence[object],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """Return ``func(*primals)``, and its derivative along `tangents`, which nest as `primals` do.

    With `strict`, an output that depends on no primal raises. For `has_aux`, see `vjp`.
    """
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes a tuple of primals and one of tangents, as in (x,), (dx,).")
    given = _in_order(primals, tangents)
    linear, output, aux = _linearise(func, tuple(primals), has_aux)
    return output, with_leaves(output, linear.push(given, strict)), *aux


def value_and_grad(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """Return a function that gives both the result of `func` and what `grad` gives for it.

    With `has_aux`, that is ``((value, aux), gradient)``.
    """

    def with_gradient(*args: object, **kwargs: object) -> tuple[Any, Any]:
        function, chosen = _chosen(func, argnums, args, kwargs)
        linear, value, aux = _linearise(function, (chosen,), has_aux)
        if not isinstance(value, Tensor) or value.size != 1:
            found = value.shape if isinstance(value, Tensor) else f"a {type(value).__name__}"
            raise ValueError(
                f"grad needs a function that gives one number, but it gave {found}. "
                "Sum the result, or use jacrev."
            )
        gradient = with_leaves(chosen, linear.pull([ones_like(value)]))
        return (value, *aux) if has_aux else value, gradient

    return with_gradient


def grad(func: _Function, argnums: _Positions = 0, has_aux: bool = False) -> _Function:
    """Return a function that gives the gradient of `func`, for one argument or a tuple of them.

    With `has_aux`, `func` returns ``(value, aux)``, and the new function ``(gradient, aux)``.

    >>> from oarlock import to_tensor
    >>> grad(grad(lambda x: x**3))(to_tensor(2.0)).item()
    12.0
    """
    both = value_and_grad(func, argnums, has_aux)

    def gradient_of(*args: object, **kwargs: object) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return gradient_of


def _nested(
    output: object, chosen: Any, blocks: Sequence[Sequence[Tensor]], aux: tuple[object, ...]
) -> object:
    jacobian = with_leaves(output, [with_leaves(chosen, row) for row in blocks])
    return (jacobian, *aux) if aux else jacobian


def jacrev(
    func: _Function,
    argnums: _Positions = 0,
    *,
    has_aux: bool = False,
    chunk_size: int | None = None,
) -> _Function:
    """Return a function that gives the Jacobian of `func`, by a backward pass for each output.

    In place of each output ``y`` stand the arguments, with ``[*y.shape, *x.shape]`` for each ``x``.
    The passes run at once, or `chunk_size` at a time. For the other arguments, see `grad`.
    """
    require_options("same", chunk_size)

    def jacobian_of(*args: object, **kwargs: object) -> Any:
        function, chosen = _chosen(func, argnums, args, kwargs)
        linear, output, aux = _linearise(function, (chosen,), has_aux)
        return _nested(output, chosen, linear.jacobians(False, chunk_size), aux)

    return jacobian_of


def jacfwd(
    func: _Function, argnums: _Positions = 0, has_aux: bool = False, *, randomness: str = "same"
) -> _Function:
    """Return what `jacrev` does, but by a pass for each input, which suits few inputs.

    `randomness` is that of `vmap` over those passes. If it is "same", `func` runs only once.
    """
    require_options(randomness, None)

    def jacobian_of(*args: object, **kwargs: object) -> Any:
        function, chosen = _chosen(func, argnums, args, kwargs)
        linear, output, aux = _linearise(function, (chosen,), has_aux)
        if randomness == "same":
            return _nested(output, chosen, linear.jacobians(True), aux)

        def column(tangents: Sequence[Tensor]) -> tuple[Tensor, ...]:
            return _linearise(function, (chosen,), has_aux)[0].push(tangents)

        inputs = leaves(chosen)
        require_real([*inputs, *leaves(output)])
        blocks = transposed(matrices(column, inputs, None, randomness), inputs)
        return _nested(output, chosen, blocks, aux)

    return jacobian_of


def hessian(func: _Function, argnums: _Positions = 0) -> _Function:
    """Return a function that gives the second derivatives of `func`: its Jacobian's Jacobian."""
    return jacrev(jacrev(func, argnums), argnums)
