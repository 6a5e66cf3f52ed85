"""`geometric`, against loops in NumPy."""

import numpy as np
import pytest
from function_checks import check_gradients
from modes import assert_same, captured

import oarlock as paddle
from oarlock import geometric, to_tensor

RANDOM = np.random.default_rng(0)
NODES, EDGES = RANDOM.standard_normal((4, 3)), RANDOM.uniform(1, 2, 5)
SOURCES, TARGETS = to_tensor([0, 1, 2, 3, 0]), to_tensor([0, 0, 0, 2, 2], "int32")
ROW, COLUMNS = to_tensor([3, 7, 0, 9, 1, 4]), to_tensor([0, 4, 4, 6])


def grouped(how, rows, count):
    groups = [rows[TARGETS.numpy() == i] for i in range(count)]
    return np.stack([getattr(g, how)(0) if len(g) else np.zeros(rows.shape[1]) for g in groups])


@pytest.mark.parametrize("how", ["sum", "mean", "max", "min"])
def test_reductions(how):
    x, rows = to_tensor(NODES), NODES[SOURCES.numpy()]
    assert_same(geometric.send_u_recv(x, SOURCES, TARGETS, how).numpy(), grouped(how, rows, 4))
    got = geometric.send_ue_recv(x, to_tensor(EDGES), SOURCES, TARGETS, "div", how, to_tensor(5))
    assert_same(got.numpy(), grouped(how, rows / EDGES[:, None], 5))
    # segment_sum, segment_mean, segment_max and segment_min
    segments = getattr(geometric, f"segment_{how}")
    assert_same(segments(to_tensor(rows), TARGETS).numpy(), grouped(how, rows, 3))
    check_gradients(lambda x: [segments(x, TARGETS) ** 2], [rows])


def test_messages_between_nodes_and_a_bad_index():
    x = to_tensor(NODES)
    want = NODES[SOURCES.numpy()] - NODES[TARGETS.numpy(), :1]
    assert_same(geometric.send_uv(x, x[:, 0], SOURCES, TARGETS, "sub").numpy(), want)
    with pytest.raises(ValueError, match="out of"):
        geometric.send_u_recv(x, SOURCES, TARGETS, out_size=2)


def test_sampled_neighbours():
    nodes, ids = to_tensor([2, 1, 0]), paddle.arange(6)
    assert geometric.sample_neighbors(ROW, COLUMNS, nodes)[0].tolist() == [1, 4, 3, 7, 0, 9]
    found, counts, edges = geometric.sample_neighbors(ROW, COLUMNS, nodes, 3, ids, True)
    assert counts.tolist() == [2, 0, 3] and found.tolist() == ROW[edges].tolist()
    assert edges[:2].tolist() == [4, 5] and len({0, 1, 2, 3} & set(edges[2:].tolist())) == 3
    weights, many = to_tensor([1.0, 2, 3, 4, 1, 1]), paddle.zeros([4000], "int64")
    edges = geometric.weighted_sample_neighbors(ROW, COLUMNS, weights, many, 1, ids, True)[2]
    np.testing.assert_allclose(edges.bincount().numpy() / 4000, [0.1, 0.2, 0.3, 0.4], atol=0.03)


def test_reindexing():
    x, neighbours, counts = to_tensor([5, 2]), to_tensor([9, 2, 1, 9]), to_tensor([3, 1])
    got = geometric.reindex_graph(x, neighbours, counts)
    assert [part.tolist() for part in got] == [[2, 1, 3, 2], [0, 0, 0, 1], [5, 2, 9, 1]]
    got = geometric.reindex_heter_graph(x, [neighbours, x], [counts, to_tensor([0, 2])])
    assert got[0].tolist()[4:] == [0, 1] and got[1].tolist()[4:] == [1, 1]


@captured
def test_a_sampled_layer_converts(convert):
    def layer(x, nodes):
        found, counts = geometric.sample_neighbors(ROW, COLUMNS, nodes, 2)
        sources, targets, ids = geometric.reindex_graph(nodes, found, counts)
        return geometric.segment_mean(x[ids][sources], targets)

    return convert(layer)(paddle.arange(20.0).reshape([10, 2]), to_tensor([0, 2]))
