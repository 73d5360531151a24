// A sparse matrix times a dense one, and its backward pass. See products.py.
#pragma once

#include <algorithm>
#include <array>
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
constexpr int64_t kSteps = 1 << 12;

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

// One task: the rows that start in it, and before them the rest of a row that started earlier.
struct Task {
  int64_t first_row, stop_row;
  int64_t first, size;  // of its entries
  float* share;         // receives the sum for that earlier row
};

template <class Body>
void for_rows(Call& call, const Csr& csr, const Output& out, const Body& body) {
  const int64_t steps = csr.start(csr.n_row()) + csr.n_row();
  const int64_t count = (steps + kSteps - 1) / kSteps;
  std::vector<float> shares(count * out.width);
  std::vector<int64_t> firsts(count);
  const auto run = [=, shares = shares.data(), firsts = firsts.data()](int64_t task) DCGC_INLINE {
    const auto entry_at = [&](int64_t row, int64_t step) DCGC_INLINE {
      return std::clamp<int64_t>(step - row + 1, 0, csr.start(row));
    };
    const int64_t from = task * kSteps;
    const int64_t first_row = firsts[task] = row_at(csr, from);
    const int64_t stop_row = row_at(csr, from + kSteps);
    const int64_t first = entry_at(first_row, from);
    const int64_t size = std::clamp<int64_t>(entry_at(stop_row, from + kSteps) - first, 0, kSteps);
    body(Task{first_row, stop_row, first, size, shares + (task * out.width)});
  };
  call.for_tasks(count, steps * (out.width + kLanes), run);
  for (int64_t task = 1; task < count; ++task) {
    float* row = out.row(static_cast<int32_t>(firsts[task] - 1));
    for (int64_t c = 0; c < out.width; ++c) row[c] += shares[(task * out.width) + c];
  }
}

// Row r of `out` becomes Σ values[i] · x[cols[i]], where i counts the task's entries.
// `visit(tile, r)` gives a function of (i, x's row), which sees each row while it is at hand.
template <class Visit>
DCGC_INLINE inline void multiply(const Csr& csr, const Task& task, const float* values,
                                 const Input& x, const Output& out, const Visit& visit) {
  const int32_t* cols = csr.cols.data + task.first;
  const int32_t* soon = task.first + task.size + kAhead <= csr.cols.rows ? cols + kAhead : cols;
  const bool far = is_far(x);
  for_tiles(x.width, [&](auto tile) DCGC_INLINE {
    using Row = typename decltype(tile)::Row;
    int64_t i = 0;
    for (int64_t r = std::max<int64_t>(task.first_row - 1, 0); r < task.stop_row; ++r) {
      const int64_t end = std::min(csr.start(r + 1) - task.first, task.size);
      const auto see = visit(tile, r);
      const auto add = [&](Row& sums) DCGC_INLINE {
        if (far) tile.prefetch(x, soon[i]);
        const float* row = x.row(cols[i]);
        const float value = values[i];
        tile.each([&](int k) DCGC_INLINE { sums[k] += value * tile.read(row, k); });
        see(i++, row);
      };
      Row sums{};
      if constexpr (tile.kCount <= 3) {  // two chains of additions hide each other's latency
        Row others{};
        while (i + 1 < end) {
          add(sums);
          add(others);
        }
        if (i < end) add(sums);
        tile.each([&](int k) DCGC_INLINE { sums[k] += others[k]; });
      } else {
        while (i < end) add(sums);
      }
      tile.write(r < task.first_row ? task.share : out.data + (r * out.width), sums);
    }
  });
}

// `size` values from position `first` on, out of weights in the caller's order.
DCGC_INLINE inline void gather(const Indices& origin, int64_t first, int64_t size,
                               const Input& weights, float* to) {
  const int64_t ahead = is_far(weights) && first + size + kAhead <= origin.rows ? kAhead : 0;
  for (int64_t i = 0; i < size; ++i) {
    if (ahead != 0) __builtin_prefetch(weights.row(origin[first + i + ahead]));
    const uint32_t at = origin[first + i];
    to[i] = at < weights.rows ? weights[at] : 0;
  }
}

inline void gather_all(Call& call) {
  const auto origin = call.next<Indices>();
  const auto weights = call.next<Input>();
  const auto out = call.next<Output>();
  const auto body = [=](int64_t task) DCGC_INLINE {
    const int64_t first = task * kSteps;
    gather(origin, first, std::min(kSteps, out.rows - first), weights, out.data + first);
  };
  call.for_tasks((out.rows + kSteps - 1) / kSteps, out.rows * kLanes, body);
}

template <bool Sorted>
void product(Call& call) {
  const Csr csr(call);
  const auto values = call.next<Input>();
  const auto x = call.next<Input>();
  const auto out = call.next<Output>();
  for_rows(call, csr, out, [=](const Task& task) DCGC_INLINE {
    std::array<float, Sorted ? 0 : kSteps> own;
    if (!Sorted) gather(csr.origin, task.first, task.size, values, own.data());
    const auto ignore = [](const auto&, int64_t)
                            DCGC_INLINE { return [](int64_t, const float*) {}; };
    multiply(csr, task, Sorted ? values.data + task.first : own.data(), x, out, ignore);
  });
}

// One walk over the transpose: a row of `g` is read once, for the sum and for its entry's gradient.
inline void product_gradients(Call& call) {
  const Csr csr(call);
  const auto weights = call.next<Input>();
  const auto g = call.next<Input>();
  const auto x = call.next<Input>();
  const auto d_x = call.next<Output>();
  const auto d_weights = call.next<Output>();
  if (csr.start(csr.n_row()) < d_weights.rows) d_weights.clear();  // else each gets a value below
  for_rows(call, csr, d_x, [=](const Task& task) DCGC_INLINE {
    std::array<float, kSteps> values;
    std::array<Quad, kSteps> dots;  // their last sums wait until no row is waiting for memory
    gather(csr.origin, task.first, task.size, weights, values.data());
    const auto dot_with = [&](const auto& tile, int64_t r) DCGC_INLINE {
      typename std::decay_t<decltype(tile)>::Row own;
      const float* from = x.data + (r * x.width);
      tile.each([&](int k) DCGC_INLINE { own[k] = tile.once(tile.read(from, k), k); });
      return [&tile, &dots, own](int64_t i, const float* row) DCGC_INLINE {
        auto terms = own[0] * tile.read(row, 0);
        tile.each([&](int k) DCGC_INLINE {
          if (k > 0) terms += own[k] * tile.read(row, k);
        });
        dots[i] = tile.first == 0 ? fold(terms) : dots[i] + fold(terms);
      };
    };
    multiply(csr, task, values.data(), g, d_x, dot_with);
    const int32_t* origin = csr.origin.data + task.first;
    for (int64_t i = 0; i < task.size; ++i) {
      const uint32_t at = origin[i];
      if (at < d_weights.rows) d_weights[at] = sum(dots[i]);
    }
  });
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
