"""The weighted-aggregation kernel: a sparse matrix times a dense one, and both gradients."""

from functools import reduce
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import jraph
from jax.custom_batching import custom_vmap
from jax.experimental.sparse import BCSR

from dcgc_jax.graph.chunks import map_chunks, sum_chunks
from dcgc_jax.graph.loops import kernel_loop, read, write
from dcgc_jax.graph.shards import like, total
from dcgc_jax.graph.sparsity import BLOCK, Csr, Sparsity

# The CPU product is about four times faster on a whole number of SIMD registers.
_LANES = 8
_MAX_SCALAR_WIDTH = 4  # up to here, one number at a time beats filling a register
_MAX_BLOCKED_WIDTH = 48  # wider products are as fast in the CSR routine, which can use all cores
# Summing slices, unlike a reduction, fuses with the gathers before it. Past this width it loses.
_MAX_UNROLL = 32


class Matrix(NamedTuple):
    """A sparse matrix with its values in the order of both its rows and its columns."""

    sparsity: Sparsity
    values: jax.Array  # [M]
    transposed: jax.Array  # [M'] the same values; no gradient flows through this copy


def take(x: jax.Array, index: jax.Array | None) -> jax.Array:
    """`x[index]` for indices known to be in range; `None` takes every row."""
    if index is None:
        return x
    if x.shape[0] == 0:
        return jnp.zeros(index.shape + x.shape[1:], x.dtype)
    return jnp.asarray(x).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def with_values(sparsity: Sparsity, values: jax.Array) -> Matrix:
    """The matrix that holds `values`, given in the order of `sparsity.forward`."""
    chex.assert_equal_shape([values, sparsity.forward.cols])
    values = jnp.where(sparsity.forward.stored, values, 0)
    return Matrix(sparsity, values, sparsity.transpose.sort(jax.lax.stop_gradient(values)))


def row_sum(csr: Csr, values: jax.Array) -> jax.Array:
    """[M] → [R]: the sum of each row's values. Padding must hold zeros."""
    return total(jraph.segment_sum(values, csr.rows, csr.n_row, indices_are_sorted=True))


def sum_columns(x: jax.Array) -> jax.Array:
    """`x.sum(-1)` for a chunk of per-edge values."""
    if x.shape[-1] > _MAX_UNROLL:
        return jnp.dot(x, jnp.ones(x.shape[-1], x.dtype), precision="highest")
    return reduce(jnp.add, jnp.unstack(x, axis=-1))


def add_rows(sums: jax.Array, rows: jax.Array, terms: jax.Array) -> jax.Array:
    """`sums` with `terms` added to the given rows, which are known to be in range."""
    return sums.at[rows].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)


def widen(x: jax.Array, least: int = 0) -> jax.Array:
    """Add zero columns up to a whole number of SIMD registers, and to at least `least`."""
    padding = max(-x.shape[-1] % _LANES, least - x.shape[-1])
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, padding)])


@jax.jit
def edge_dot(a: jax.Array, rows: jax.Array, b: jax.Array, cols: jax.Array) -> jax.Array:
    """[M]: ⟨a[rows[i]], b[cols[i]]⟩."""
    return map_chunks(
        lambda rows, cols: sum_columns(take(a, rows) * take(b, cols)), rows, cols, width=a.shape[1]
    )


@jax.jit
def sampled_product(csr: Csr, a: jax.Array, b: jax.Array) -> jax.Array:
    """[M]: a bᵀ at the positions of `csr`."""
    width = a.shape[1]
    if csr.block_rows is None or not _MAX_SCALAR_WIDTH < width <= _MAX_BLOCKED_WIDTH:
        return edge_dot(a, csr.rows, b, csr.cols)

    def blocks(cols: jax.Array, rows: jax.Array) -> jax.Array:
        """A small matrix times a vector for each block, which XLA vectorises."""
        columns = take(b, cols.reshape(-1, BLOCK))
        return jnp.einsum("rcd,rd->rc", columns, take(a, rows), precision="highest").ravel()

    a, b = widen(a), widen(b)
    return map_chunks(blocks, csr.cols, csr.block_rows, width=2 * BLOCK * width)


def segment_product(csr: Csr, values: jax.Array, x: jax.Array) -> jax.Array:
    """The product by gather and scatter, a block at a time: the path on accelerators."""
    rows, block = (csr.rows, 1) if csr.block_rows is None else (csr.block_rows, BLOCK)

    def add(sums: jax.Array, values: jax.Array, rows: jax.Array, cols: jax.Array) -> jax.Array:
        values, cols = values.reshape(-1, block), cols.reshape(-1, block)
        terms = (values[:, i, None] * take(x, cols[:, i]) for i in range(block))
        return add_rows(sums, rows, reduce(jnp.add, terms))

    zeros = jnp.zeros((csr.n_row, x.shape[1]), x.dtype)
    return sum_chunks(add, zeros, values, rows, csr.cols, width=2 * x.shape[1])


@jax.custom_jvp
def _loop_product(csr: Csr, values: jax.Array, x: jax.Array) -> jax.Array:
    """The product a block at a time, each added to its row in registers."""
    rows, block = (csr.rows, 1) if csr.block_rows is None else (csr.block_rows, BLOCK)
    cols = csr.cols.reshape(-1, block)

    def add(i: jax.Array, sums: jax.Array) -> jax.Array:
        # `values` stays flat: reshaped, the work that makes it would not be vectorised.
        row, own = read(rows, i), jax.lax.dynamic_slice(values, (i * block,), (block,))
        terms = (own[k] * read(x, read(cols, i, k)) for k in range(block))
        return write(sums, row, reduce(jnp.add, terms, read(sums, row)))

    return kernel_loop(len(rows), add, like(jnp.zeros((csr.n_row, x.shape[1]), x.dtype), values))


# Differentiated as it stands, the step would outgrow `kernel_loop`'s bound.
_loop_product.defjvps(
    None,
    lambda tangent, _, csr, values, x: _loop_product(csr, tangent, x),
    lambda tangent, _, csr, values, x: _loop_product(csr, values, tangent),
)


@custom_vmap
def _csr_product(csr: Csr, values: jax.Array, x: jax.Array) -> jax.Array:
    width = x.shape[1]
    # The loop's step must stay within `kernel_loop`'s bound, which holds for this type and width.
    looped = x.dtype == jnp.float32 and width <= 2 * _LANES
    if looped and width <= _MAX_SCALAR_WIDTH:
        return _loop_product(csr, values, x)
    if csr.block_rows is not None and width <= _MAX_BLOCKED_WIDTH:
        product = _loop_product if looped else segment_product
        # One register alone is not vectorised.
        return product(csr, values, widen(x, least=2 * _LANES))[:, :width]
    matrix = BCSR((values, csr.cols, csr.indptr), shape=(csr.n_row, x.shape[0]))
    return like(matrix @ widen(x), values)[:, :width]


@_csr_product.def_vmap
def _batched_csr_product(
    size: int, batched: list, csr: Csr, values: jax.Array, x: jax.Array
) -> tuple[jax.Array, bool]:
    """JAX's own rule leaves the fast CSR routine, so widen one product or loop over several."""
    if not any(jax.tree.leaves(batched[:2])):
        wide = _csr_product(csr, values, jnp.moveaxis(x, 0, 1).reshape(x.shape[1], -1))
        return jnp.moveaxis(wide.reshape(csr.n_row, size, -1), 1, 0), True

    def one(i: jax.Array) -> jax.Array:
        args = jax.tree.map(lambda leaf, b: leaf[i] if b else leaf, [csr, values, x], list(batched))
        return _csr_product(*args)

    return jax.lax.map(one, jnp.arange(size)), True


@jax.jit
def _product(csr: Csr, values: jax.Array, x: jax.Array) -> jax.Array:
    if x.shape[1] == 1 or 0 in (x.size, len(values), csr.n_row):
        return segment_product(csr, values, x)
    return jax.lax.platform_dependent(csr, values, x, cpu=_csr_product, default=segment_product)


@jax.custom_vjp
def _matmul(matrix: Matrix, x: jax.Array) -> jax.Array:
    return _product(matrix.sparsity.forward, matrix.values, x)


def _matmul_forward(matrix: Matrix, x: jax.Array) -> tuple[jax.Array, tuple[Matrix, jax.Array]]:
    return _product(matrix.sparsity.forward, matrix.values, x), (matrix, x)


def _matmul_backward(saved: tuple[Matrix, jax.Array], g: jax.Array) -> tuple[Matrix, jax.Array]:
    matrix, x = saved
    forward, transpose = matrix.sparsity
    d_values = sampled_product(forward, g, x)
    return Matrix(None, d_values, None), _product(transpose, matrix.transposed, g)  # type: ignore[arg-type]


_matmul.defvjp(_matmul_forward, _matmul_backward)


def matmul(matrix: Matrix, x: jax.Array) -> jax.Array:
    """[R, C] sparse @ [C, D] → [R, D]. For a graph, row v is Σ_u w_uv x_u.

    Works under `jit`, `vmap` and reverse-mode differentiation in both the values and `x`.
    """
    chex.assert_shape(x, (matrix.sparsity.transpose.n_row, None))
    dtype = jnp.result_type(matrix.values, x)
    floats = (y.astype(dtype) for y in (matrix.values, matrix.transposed, x))
    values, transposed, x = like(tuple(floats), matrix.sparsity.forward.cols)
    return total(_matmul(Matrix(matrix.sparsity, values, transposed), x))
