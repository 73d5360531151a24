// A sparse matrix times a dense one, and its backward pass. See products.py.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "call.h"
#include "tiles.h"

namespace dcgc {

struct Csr {
  Indices indptr, cols, origin;

  explicit Csr(Call& call) : indptr(call.next<Indices>()) {
    call.next<Indices>();  // the listed rows serve the portable path
    cols = call.next<Indices>();
    origin = call.next<Indices>();
  }
  [[nodiscard]] DCGC_INLINE int64_t n_row() const { return indptr.rows - 1; }
  [[nodiscard]] DCGC_INLINE int64_t start(int64_t row) const {
    return std::min<int64_t>(static_cast<uint32_t>(indptr[row]), cols.rows);
  }
};

// A walk through the rows takes a step for each row and each entry, and a task is a fixed number of
// steps (Merrill and Garland, 2016). A hub is thus shared between tasks, and the order of every sum
// depends on the matrix alone, never on the threads.
constexpr int64_t kSteps = 1 << 14;

// The first row that starts at or after `step`.
inline int64_t row_at(const Csr& csr, int64_t step) {
  int64_t low = 0;
  for (int64_t high = csr.n_row(); low < high;) {
    const int64_t middle = (low + high) / 2;
    if (csr.start(middle) + middle < step) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

// Row r of `out` is the sum of what `add(tile, r, begin, end)` gives for runs of r's entries.
template <class Add>
void sum_rows(Call& call, const Csr& csr, const Output& out, const Add& add) {
  const int64_t steps = csr.start(csr.n_row()) + csr.n_row();
  const int64_t count = (steps + kSteps - 1) / kSteps;
  // Each task's share of the row that an earlier task began.
  std::vector<float> shares(count * out.width);
  for_tiles(out.width, [&, shared = shares.data()](auto tile) {
    const int64_t work = steps * (tile.kCount + 1) * kLanes;
    call.for_tasks(count, work, [=](int64_t task) DCGC_INLINE {
      const int64_t from = task * kSteps;
      const int64_t first = row_at(csr, from);
      const int64_t stop = row_at(csr, from + kSteps);
      for (int64_t row = std::max<int64_t>(first - 1, 0); row < stop; ++row) {
        const int64_t begin = std::max(csr.start(row), from - row);
        const int64_t end = std::min(csr.start(row + 1), from + kSteps - row);
        float* to = row < first ? shared + (task * out.width) : out.data + (row * out.width);
        tile.write(to, add(tile, row, begin, end));
      }
    });
  });
  for (int64_t task = 1; task < count; ++task) {
    float* row = out.row(static_cast<int32_t>(row_at(csr, task * kSteps) - 1));
    for (int64_t c = 0; c < out.width; ++c) row[c] += shares[(task * out.width) + c];
  }
}

// Σ values[i] · x[cols[i]] over a run. `also(i, row)` sees each row of `x` while it is at hand.
template <class Tile, class Also>
DCGC_INLINE inline typename Tile::Row weighted_sum(const Tile& tile, const Indices& cols,
                                                   const Input& values, const Input& x, bool far,
                                                   int64_t i, int64_t end, const Also& also) {
  using Row = typename Tile::Row;
  auto add = [&](Row& sums, int64_t at) DCGC_INLINE {
    if (far) tile.prefetch(x.row(cols[std::min(at + kAhead, cols.rows - 1)]));
    const float* row = x.row(cols[at]);
    const float value = values[at];
    tile.each([&](int k) DCGC_INLINE { sums[k] += value * tile.read(row, k); });
    also(at, row);
  };
  Row sums{};
  if constexpr (Tile::kCount <= 4) {  // two chains of additions hide each other's latency
    Row others{};
    for (; i + 1 < end; i += 2) {
      add(sums, i);
      add(others, i + 1);
    }
    if (i < end) add(sums, i);
    tile.each([&](int k) DCGC_INLINE { sums[k] += others[k]; });
  } else {
    for (; i < end; ++i) add(sums, i);
  }
  return sums;
}

inline void product(Call& call) {
  const Csr csr(call);
  const auto values = call.next<Input>();
  const auto x = call.next<Input>();
  const auto out = call.next<Output>();
  const bool far = is_far(x);
  sum_rows(call, csr, out, [=](const auto& tile, int64_t, int64_t begin, int64_t end) DCGC_INLINE {
    return weighted_sum(tile, csr.cols, values, x, far, begin, end,
                        [](int64_t, const float*) DCGC_INLINE {});
  });
}

// One walk over the transpose: a row of `g` is read once, for the sum and for its entry's gradient.
inline void product_gradients(Call& call) {
  const Csr csr(call);
  const auto values = call.next<Input>();
  const auto g = call.next<Input>();
  const auto x = call.next<Input>();
  const auto d_x = call.next<Output>();
  const auto d_values = call.next<Output>();
  const bool far = is_far(g);
  const bool far_values = is_far(d_values);
  d_values.clear();
  auto add = [=](const auto& tile, int64_t r, int64_t begin, int64_t end) DCGC_INLINE {
    typename std::decay_t<decltype(tile)>::Row own;
    const float* from = x.data + (r * x.width);
    tile.each([&](int k) DCGC_INLINE { own[k] = tile.once(tile.read(from, k), k); });
    auto dot = [&](int64_t i, const float* row) DCGC_INLINE {
      if (far_values) {
        __builtin_prefetch(d_values.row(csr.origin[std::min(i + kAhead, csr.origin.rows - 1)]), 1);
      }
      auto terms = own[0] * tile.read(row, 0);
      tile.each([&](int k) DCGC_INLINE {
        if (k > 0) terms += own[k] * tile.read(row, k);
      });
      const uint32_t at = csr.origin[i];
      if (at < d_values.rows) d_values[at] += sum(terms);
    };
    return weighted_sum(tile, csr.cols, values, g, far, begin, end, dot);
  };
  sum_rows(call, csr, d_x, add);
}

inline void list_rows(Call& call) {
  const Csr csr(call);
  const auto rows = call.next<Array<int32_t>>();
  for (int64_t row = 0, at = 0; row < csr.n_row(); ++row) {
    const int64_t end = row + 1 < csr.n_row() ? csr.start(row + 1) : rows.rows;
    for (; at < end; ++at) rows[at] = static_cast<int32_t>(row);
  }
}

}  // namespace dcgc
