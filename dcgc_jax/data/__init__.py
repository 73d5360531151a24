"""Data sets: by name, by path or drawn at random, and their splits."""

from dcgc_jax.data.dataset import Dataset, stored_splits
from dcgc_jax.data.load import load_dataset
from dcgc_jax.data.splits import Splits, random_splits
from dcgc_jax.data.synthetic import synthetic_graph

__all__ = ["Dataset", "Splits", "load_dataset", "random_splits", "stored_splits", "synthetic_graph"]
