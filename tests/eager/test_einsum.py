"""`einsum` against NumPy's, on generated equations."""

import numpy as np
import pytest
from function_checks import check_gradients, check_values
from hypothesis import given, strategies as st

import oarlock as paddle


@st.composite
def problems(draw):
    sizes = {label: draw(st.sampled_from([1, 2, 2, 3, 3, 0])) for label in "abcD"}
    rng, segments, arrays = np.random.default_rng(0), [], []
    for _ in range(draw(st.integers(1, 4))):
        labels = draw(st.lists(st.sampled_from("abcD"), max_size=3))
        own = {label: draw(st.sampled_from([size, size, 1])) for label, size in sizes.items()}
        shape = [own[label] for label in labels]
        if draw(st.booleans()):
            position = draw(st.integers(0, len(labels)))
            labels.insert(position, "...")
            shape[position:position] = draw(st.sampled_from([[], [3], [2, 1], [2, 3]]))
        segments.append("".join(labels))
        arrays.append(rng.normal(size=shape))
    equation = ",".join(segments)
    if draw(st.booleans()):
        used = draw(st.permutations(sorted(set(equation) - set(".,"))))
        equation += "->..." + "".join(used[: draw(st.integers(0, len(used)))])
    return equation, arrays


@given(problems())
def test_agrees_with_numpy(problem):
    equation, arrays = problem

    def function(*operands):
        return paddle.einsum(equation, *operands)

    check_values(function, arrays, lambda *operands: np.einsum(equation, *operands))
    check_gradients(function, arrays, order=1)


@pytest.mark.parametrize(
    "equation, message",
    [
        ("ij->i->j", "multiple `->`"),
        ("ij,j", "found 2 segments"),
        ("i", "misses dimensions"),
        ("ijk", "too many labels"),
        ("i1", "not a valid label"),
        ("i..", "outside of an ellipsis"),
        ("i...->i", "missing ellipsis"),
        ("ij->ii", "duplicate output"),
        ("ij->k", "not used by any input"),
        ("ii", "different sizes"),
    ],
)
def test_malformed_equations(equation, message):
    with pytest.raises(ValueError, match=message) as caught:
        paddle.einsum(equation, paddle.ones([2, 3]))
    assert isinstance(caught.value, AssertionError)


def test_flag_refuses_diagonals(monkeypatch):
    monkeypatch.setenv("FLAGS_new_einsum", "0")
    with pytest.raises(ValueError, match="Duplicate labels"):
        paddle.einsum("ii", paddle.ones([2, 2]))
