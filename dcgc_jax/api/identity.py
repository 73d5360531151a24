"""Whether the rows that had labels at the fit are the same rows now.

Row numbers and ids repeat from graph to graph, so they only say where to look. The evidence is a
few of each node's neighbours, and a sketch of its logits, degree and features.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from dcgc_jax.api.profiles import degrees, project, sample_of
from dcgc_jax.api.subject import Subject
from dcgc_jax.calibrators.base import stored_as

_WITNESSES, _SAMPLE = 3, 512
_LOGITS, _DEGREE, _FEATURES = slice(0, 4), slice(4, 5), slice(5, None)
_KEPT = 0.3  # in the same graph, at least this share of the nodes still has a witness
_CORRELATION = 0.5
# A node of another type that this share of the rows have is no evidence: at the fit, and later.
_HUB, _HUB_LATER = 0.02, 0.1
_ODD = 0.02  # at most this share of the nodes, at either extreme, has no say in a correlation


@stored_as("marks")
class Marks(NamedTuple):
    """For each of a record's L rows."""

    witnesses: np.ndarray  # [L, 3] neighbours, as positions among those rows; −1 for none
    sketch: np.ndarray  # [L, S]


def _sketch(subject: Subject, rows: np.ndarray, edges: np.ndarray) -> np.ndarray:
    logits = subject.logits[rows].clip(-1e4, 1e4)
    parts = [project(subject.target.centre(logits)), np.log1p(degrees(subject, rows, edges))]
    if subject.graph.nodes is not None:
        parts.append(project(subject.graph.nodes[rows]))
    return np.column_stack(parts).astype(np.float32)


def _small_ties(subject: Subject, share: float) -> csr_array:
    """A typed graph's rows × the nodes of other types that a few of them share."""
    n_row = len(subject.logits)
    ties = hstack([csr_array((n_row, 0)), *subject.rows.ties.values()], format="csr") != 0
    sizes = np.bincount(ties.indices, minlength=ties.shape[1])
    return ties[:, (sizes > 1) & (sizes <= share * n_row)]


def _companions(subject: Subject, rows: np.ndarray) -> np.ndarray:
    """[3, E]: a row that shares a node with one of `rows`, the latter, and that node's degree."""
    ties = _small_ties(subject, _HUB).tocsc()
    counts = np.diff(ties.indptr)
    starts, sizes = np.repeat(ties.indptr[:-1], counts), np.repeat(counts, counts)
    opposite = starts + (np.arange(ties.nnz) - starts + sizes // 2) % sizes
    return np.stack([ties.indices[opposite], ties.indices, sizes])[:, np.isin(ties.indices, rows)]


def mark(subject: Subject, labelled: np.ndarray) -> tuple[np.ndarray, Marks]:
    """The rows to store, which are the `labelled` ones and their witnesses, and their marks.

    A node's witnesses are its neighbours of the lowest degree: a hub has the same number in many
    graphs. In a typed graph, a row without neighbours has those that share a node with it.
    """
    graph, edges = subject.graph, subject.edges_into(labelled)
    edges = edges[graph.senders[edges] != graph.receivers[edges]]
    senders, receivers = graph.senders[edges], graph.receivers[edges].astype(np.int64)
    sizes = np.bincount(graph.senders)[senders]
    if subject.kind == "typed":
        more = _companions(subject, np.setdiff1d(labelled, receivers))
        senders, receivers, sizes = np.concatenate([[senders, receivers, sizes], more], axis=1)
    order = np.argsort(receivers << 32 | sizes, kind="stable")
    senders, receivers = senders[order], receivers[order]
    rank = np.arange(len(order)) - np.searchsorted(receivers, receivers)
    senders, receivers, rank = (x[rank < _WITNESSES] for x in (senders, receivers, rank))
    rows = np.union1d(labelled, senders)
    witnesses = np.full((len(rows), _WITNESSES), -1, np.int32)
    witnesses[np.searchsorted(rows, receivers), rank] = np.searchsorted(rows, senders)
    return rows, Marks(witnesses, _sketch(subject, rows, subject.edges_into(rows)))


def _without_extremes(sketch: np.ndarray) -> np.ndarray:
    ranked, count = np.sort(sketch, axis=0), min(int(_ODD * len(sketch)) + 1, len(sketch) // 4)
    return sketch.clip(ranked[count], ranked[-1 - count])


class Evidence:
    """What one subject shows about the stored rows, which are now at `where`, or −1.

    Attributes:
        share: Of the labelled rows, about how many are recognised; 0 in another graph.
    """

    def __init__(
        self, subject: Subject, marks: Marks, where: np.ndarray, labelled: np.ndarray
    ) -> None:
        self._subject, self._marks, self._where, self.share = subject, marks, where, 0.0
        found = np.flatnonzero(labelled & (where >= 0))
        if not len(found):
            return
        self._ties = _small_ties(subject, _HUB_LATER) if subject.kind == "typed" else None
        sample = sample_of(found, _SAMPLE)
        testable, witnessed, now = self._look(sample)
        then = marks.sketch[sample]
        usual = [x if subject.kind == "separate" else _without_extremes(x) for x in (then, now)]
        self._units = [(x.mean(0), np.maximum(x.std(0), 1e-6)) for x in usual]
        agreement = 1 - (self._change(*usual) ** 2).mean(0) / 2  # a correlation
        placed = agreement[4] > 0.5 or not np.ptp(usual[0][:, 4])  # equal degrees tell nothing
        placed = witnessed[testable].mean() >= _KEPT if testable.any() else placed
        if subject.kind == "separate" or (placed and agreement[_LOGITS].mean() > _CORRELATION):
            same = self._same(sample, testable, witnessed, now)
            self.share = float(same.mean() * len(found) / labelled.sum())

    def _look(self, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Whether each has a witness in the graph, whether one is its neighbour, and its sketch."""
        subject, rows, witnesses = self._subject, self._where[stored], self._marks.witnesses[stored]
        graph, edges = subject.graph, subject.edges_into(rows)
        witnesses = np.where(witnesses >= 0, self._where[witnesses], -1)
        position = np.zeros(len(subject.logits), np.intp)
        position[rows] = np.arange(len(rows))
        owners, witnessed = position[graph.receivers[edges]], np.zeros(len(rows), bool)
        senders = graph.senders[edges]
        for column in witnesses.T:
            witnessed[owners[column[owners] == senders]] = True
            if self._ties is not None:
                witnessed |= (column >= 0) & ((self._ties[rows] * self._ties[column]).sum(1) > 0)
        return witnesses.max(1) >= 0, witnessed, _sketch(subject, rows, edges)

    def _change(self, then: np.ndarray, now: np.ndarray) -> np.ndarray:
        """In standard deviations, so that a model whose scale has changed is still recognised."""
        (old_mean, old_unit), (mean, unit) = self._units
        return np.abs((now - mean) / unit - (then - old_mean) / old_unit)

    def _same(
        self, stored: np.ndarray, testable: np.ndarray, witnessed: np.ndarray, now: np.ndarray
    ) -> np.ndarray:
        if self._subject.kind == "separate":  # with no neighbours, only equality is evidence
            part = _FEATURES if self._subject.n_feature else _LOGITS
            gap = np.abs(now - self._marks.sketch[stored]) / self._units[0][1]
            return gap[:, part].max(1) < 1e-3
        change = self._change(self._marks.sketch[stored], now)[:, _LOGITS].max(1)
        return witnessed | (change < np.where(testable, 0.1, 1.5))

    def recognised(self, stored: np.ndarray) -> np.ndarray:
        """Those of the `stored` positions, all of which are found, that are the same nodes."""
        if not self.share or not len(stored):
            return stored[:0]
        return stored[self._same(stored, *self._look(stored))]


def agrees_with_labels(logits: np.ndarray, labels: np.ndarray, accuracy: float) -> bool:
    """The evidence of a file of format 1, which has no marks: its labels still fit the logits."""
    if not len(labels):
        return False
    predictions = logits.argmax(1)
    now = (predictions == labels).mean()
    shares = (np.bincount(x, minlength=logits.shape[1]) / len(x) for x in (predictions, labels))
    chance = np.dot(*shares)
    return bool(abs(now - accuracy) < 1e-9 or now - chance > max(0.7 * (accuracy - chance), 0.02))
