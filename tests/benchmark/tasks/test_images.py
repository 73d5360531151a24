import pickle
import sys

import numpy as np
import pytest

from dcgc_jax.benchmark.tasks import load_task, superpixel_graphs
from dcgc_jax.benchmark.tasks.superpixels import region_graph
from dcgc_jax.errors import InputError


@pytest.mark.parametrize("n", [2, 9, 30])
def test_each_region_sends_edges_to_its_eight_heaviest(n):
    points = np.random.default_rng(n).random((n, 2))
    graph = region_graph(np.zeros((n, 1)), points, 0)
    distance = [[np.hypot(*(p - q)) for q in points] for p in points]
    sigma = [1e-8 + np.mean(sorted(row)[1:9]) for row in distance]
    for i in range(n):
        weights = {
            j: sum(np.exp(-((distance[i][j] / sigma[end]) ** 2)) for end in (i, j)) / 2
            for j in set(range(n)) - {i}
        }
        heaviest = sorted(weights, key=weights.get, reverse=True)[:8]
        assert graph.receivers[graph.senders == i].tolist() == heaviest
        sent = graph.edges[graph.senders == i, 0]
        np.testing.assert_allclose(sent, [weights[j] for j in heaviest], rtol=1e-6)


def test_regions_have_their_colour_and_centroid():
    pytest.importorskip("skimage")
    image = np.zeros((1, 16, 16, 3), np.uint8)
    image[0, :8, :8, 0] = image[0, :8, 8:, 1] = image[0, 8:, :8, 2] = 255
    low, high = 3.5 / 16, 11.5 / 16
    expected = [
        [1, 0, 0, low, low],
        [0, 1, 0, low, high],
        [0, 0, 1, high, low],
        [0, 0, 0, high, high],
    ]
    np.testing.assert_allclose(superpixel_graphs(image, [3], max_nodes=4).nodes, expected)
    whole = superpixel_graphs(image[..., 0], [3], max_nodes=1)
    assert (whole.nodes.tolist(), whole.n_edge.tolist()) == ([[0.25, 7.5 / 16, 7.5 / 16]], [0])


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.zeros((1, 784)), r"expected \[G, H, W\]"),
        (np.zeros((1, 3, 8, 8)), r"expected \[G, H, W\]"),
        (np.full((1, 8, 8), 255.0), "floats from 0 to 1"),
        (np.full((1, 8, 8), np.nan), "floats from 0 to 1"),
        (np.zeros((2, 8, 8)), r"labels: expected shape \[2\]"),
    ],
)
def test_bad_images_are_refused(images, message):
    with pytest.raises(InputError, match=message):
        superpixel_graphs(images, [0])


def test_real_digits():
    pytest.importorskip("skimage")
    pytest.importorskip("mlxtend")
    task = load_task("mnist", scale=0.02)
    graphs = task.graphs
    counts = [np.bincount(graphs.labels[part]).tolist() for part in task.splits[0]]
    assert counts == [[8] * 10, [1] * 10, [1] * 10]
    assert graphs.n_node.min() >= 30 and graphs.n_node.max() <= 75
    assert graphs.nodes.shape[1] == 3 and graphs.nodes.min() == 0 and graphs.nodes.max() <= 1
    assert "not the published graphs" in task.source


def test_absent_files_and_packages_are_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mlxtend.data", None)
    monkeypatch.setitem(sys.modules, "skimage.segmentation", None)
    with pytest.raises(InputError, match=r"mnist_75sp_train\.pkl.*dcgc-jax\[images\]"):
        load_task("mnist")
    with pytest.raises(InputError, match=r"cifar10_150sp_train\.pkl.* from https:.*\.zip"):
        load_task("cifar10")
    with pytest.raises(InputError, match="need scikit-image"):
        superpixel_graphs(np.zeros((1, 8, 8)), [0])


def publish(folder, stem, n_channel, change=lambda labels, samples: (labels, samples)):
    folder.mkdir(exist_ok=True)
    centroids = np.array([[0, 7], [14, 21], [7, 7]], np.float32)
    for part, size in (("train", 20), ("test", 4)):
        means = (np.full((3, n_channel), i / 32, np.float32) for i in range(size))
        samples = [(mean, centroids, np.arange(3)) for mean in means]
        content = change(np.arange(size, dtype=np.int32) % 2, samples)
        (folder / f"{stem}_{part}.pkl").write_bytes(pickle.dumps(content, 2))
    return folder


@pytest.mark.parametrize(
    ("name", "stem", "n_channel", "side"),
    [("mnist", "mnist_75sp", 1, 28), ("cifar10", "cifar10_150sp", 3, 32)],
)
def test_the_published_layout(tmp_path, unpack, name, stem, n_channel, side):
    folder = publish(tmp_path / "superpixels", stem, n_channel)
    task = load_task(name, data_dir=tmp_path)
    train, val, test = (part.tolist() for part in task.splits[0])
    assert (val, train, test) == ([0, 1], [*range(2, 20)], [20, 21, 22, 23])
    nodes, ends, _, label = unpack(task)[23]
    assert nodes[1].tolist() == [3 / 32] * n_channel + [14 / side, 21 / side]
    assert (len(ends), label.tolist(), task.settings, task.n_output) == (6, [1], name, 10)
    assert len(load_task(folder, scale=0.5).graphs.labels) in (12, 13)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, x: x, "expected a pair"),
        (lambda y, x: (y[1:], x), "20 samples, but labels of shape"),
        (lambda y, x: (y * 10, x), "sample 1: 10 is not a class"),
        (lambda y, x: (y, [*x[:-1], x[0][:1]]), "sample 19: expected mean intensities"),
        (lambda y, x: (y, [s[1::-1] for s in x]), r"sample 0: expected \[n, 1\] intensities"),
        (lambda y, x: (y, [print]), "print, which is not allowed"),
    ],
)
def test_bad_published_files_are_refused(tmp_path, change, message):
    with pytest.raises(InputError, match=rf"mnist_75sp_train\.pkl.*{message}"):
        load_task(publish(tmp_path, "mnist_75sp", 1, change))
