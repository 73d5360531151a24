// Rows of any width as tiles of vector registers.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#include "call.h"

namespace dcgc {

constexpr int kLanes = 8;

template <class T, int Lanes>
struct VectorOf {
  using Type [[gnu::vector_size(Lanes * sizeof(T))]] = T;
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};
template <class T, int Lanes>
using Vector = typename VectorOf<T, Lanes>::Type;

template <class V>
DCGC_INLINE inline V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
DCGC_INLINE inline void store(void* to, const V& value) {
  std::memcpy(to, &value, sizeof value);
}

DCGC_INLINE inline float sum(float v) { return v; }
DCGC_INLINE inline float sum(const Vector<float, 4>& v) {
  const Vector<float, 4> pairs = v + __builtin_shufflevector(v, v, 2, 3, 2, 3);
  return pairs[0] + pairs[1];
}
DCGC_INLINE inline float sum(const Vector<float, kLanes>& v) {
  return sum(__builtin_shufflevector(v, v, 0, 1, 2, 3) + __builtin_shufflevector(v, v, 4, 5, 6, 7));
}

template <class Body, int... K>
DCGC_INLINE inline void unrolled(const Body& body, std::integer_sequence<int, K...> /*unused*/) {
  (body(K), ...);
}

// Count vectors from column `first` on. The last one steps back to end with the row, so that
// nothing past a row is touched; it then repeats some columns.
template <int Lanes, int Count>
struct Tile {
  using Floats = Vector<float, Lanes>;
  using Row = std::array<Floats, Count>;
  static constexpr int kCount = Count;

  int64_t first, last;
  Vector<int32_t, Lanes> fresh;  // the last vector's lanes that repeat nothing

  DCGC_INLINE Tile(int64_t from, int64_t width)
      : first(from), last(std::min(from + (int64_t{Count - 1} * Lanes), width - Lanes)) {
    static constexpr std::array<int32_t, 2 * size_t{kLanes}> kRamp{0,  0,  0,  0,  0,  0,  0,  0,
                                                                   -1, -1, -1, -1, -1, -1, -1, -1};
    fresh = load<decltype(fresh)>(&kRamp[kLanes + last - first - (int64_t{Count - 1} * Lanes)]);
  }

  template <class Body>
  DCGC_INLINE static void each(const Body& body) {
    unrolled(body, std::make_integer_sequence<int, Count>{});
  }
  [[nodiscard]] DCGC_INLINE int64_t column(int k) const {
    return k == Count - 1 ? last : first + (int64_t{k} * Lanes);
  }
  [[nodiscard]] DCGC_INLINE Floats read(const float* row, int k) const {
    return load<Floats>(row + column(k));
  }
  // Vector k with zeros in the lanes that another vector holds too.
  [[nodiscard]] DCGC_INLINE Floats once(const Floats& value, int k) const {
    if constexpr (Lanes > 1) {
      using Bits = decltype(fresh);
      if (k == Count - 1) return reinterpret_cast<Floats>(reinterpret_cast<Bits>(value) & fresh);
    }
    return value;
  }
  DCGC_INLINE void write(float* row, const Row& values) const {
    each([&](int k) DCGC_INLINE { store(row + column(k), values[k]); });
  }
  DCGC_INLINE void prefetch(const float* row) const {
    each([&](int k) DCGC_INLINE {
      if (k % 2 == 0 || k == Count - 1) __builtin_prefetch(row + column(k));
    });
  }
};

// `body(tile)` for tiles that cover the columns from left to right. It runs outside the loops over
// edges, which each tile's type compiles for itself.
template <class Body>
void for_tiles(int64_t width, const Body& body) {
  constexpr int kMost = 8;
  if (width == 1) body(Tile<1, 1>(0, width));
  if (width == 2) body(Tile<1, 2>(0, width));
  if (width == 3) body(Tile<1, 3>(0, width));
  if (width == 4) body(Tile<4, 1>(0, width));
  if (width > 4 && width < kLanes) body(Tile<4, 2>(0, width));
  for (int64_t first = 0; width >= kLanes && first < width; first += int64_t{kMost} * kLanes) {
    switch ((width - first + kLanes - 1) / kLanes) {
      case 1: body(Tile<kLanes, 1>(first, width)); break;
      case 2: body(Tile<kLanes, 2>(first, width)); break;
      case 3: body(Tile<kLanes, 3>(first, width)); break;
      case 4: body(Tile<kLanes, 4>(first, width)); break;
      case 5: body(Tile<kLanes, 5>(first, width)); break;
      case 6: body(Tile<kLanes, 6>(first, width)); break;
      case 7: body(Tile<kLanes, 7>(first, width)); break;
      default: body(Tile<kLanes, kMost>(first, width));
    }
  }
}

// Rows are fetched this many edges early, if there are too many of them to stay near the core.
constexpr int64_t kAhead = 16;
template <class T>
bool is_far(const Array<T>& x) {
  return x.rows * x.width > (1 << 19);
}

}  // namespace dcgc
