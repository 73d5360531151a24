// What a kernel is given: its arrays, and a way to share work between XLA's threads.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <thread>

#include "xla/ffi/api/ffi.h"

// Code is compiled for an instruction set by being inlined into a function of that set.
#define DCGC_INLINE __attribute__((always_inline))

namespace dcgc {

// Rows of 32-bit numbers. A vector has width 1.
template <class T>
struct Array {
  T* data = nullptr;
  int64_t rows = 0;
  int64_t width = 1;

  DCGC_INLINE T& operator[](int64_t i) const { return data[i]; }
  // Indices are checked where a graph is built. A traced one cannot be, so it is clamped as in JAX.
  [[nodiscard]] DCGC_INLINE T* row(int32_t index) const {
    return data + (std::min(static_cast<uint32_t>(index), static_cast<uint32_t>(rows - 1)) * width);
  }
  void clear() const { std::fill_n(data, rows * width, T{}); }
};
using Indices = Array<const int32_t>;
using Input = Array<const float>;
using Output = Array<float>;

#if defined(__x86_64__) && !defined(DCGC_BASELINE)
inline const bool kHasAvx2 =
    (__builtin_cpu_init(), __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"));
#define DCGC_AVX2 __attribute__((target("avx2,fma")))
#else
inline const bool kHasAvx2 = false;
#define DCGC_AVX2
#endif

// Each task takes its own copy of `body`, so that what it captured can live in registers.
template <class Body>
DCGC_AVX2 void run_with_avx2(const Body& body, int64_t task) {
  const Body own = body;
  own(task);
}

template <class Body>
void run(const Body& body, int64_t task) {
  if (kHasAvx2) {
    run_with_avx2(body, task);
  } else {
    body(task);
  }
}

// The operands, then the results, of one entry of a batch.
class Call {
 public:
  static constexpr size_t kMaxArrays = 12;

  explicit Call(xla::ffi::ThreadPool pool) : pool_(pool) {}

  void add(Array<int32_t> array) { arrays_.at(size_++) = array; }

  // The next array, in the order of the Python function's arguments.
  template <class A>
  A next() {
    const Array<int32_t>& array = arrays_.at(taken_++);
    void* data = array.data;
    return {static_cast<decltype(A::data)>(data), array.rows, array.width};
  }

  // How many threads are worth waking for this many multiplications.
  [[nodiscard]] int64_t threads_for(int64_t work) const {
    constexpr int64_t kWorkPerThread = 1 << 20;
    return work < 2 * kWorkPerThread
               ? 1
               : std::clamp<int64_t>(pool_.num_threads(), 1, work / kWorkPerThread);
  }

  // `body(task)` for each task below `count`. The caller takes tasks too and waits only for those
  // that have started, so a busy pool cannot block it.
  template <class Body>
  void for_tasks(int64_t count, int64_t work, const Body& body) {
    const int64_t threads = std::min(threads_for(work), count);
    if (threads <= 1) {
      for (int64_t task = 0; task < count; ++task) run(body, task);
      return;
    }
    struct Progress {
      std::atomic<int64_t> started{0}, finished{0};
    };
    const auto progress = std::make_shared<Progress>();
    const auto worker = [progress, count, &body] {
      for (int64_t task = 0; (task = progress->started++) < count; ++progress->finished) {
        run(body, task);
      }
    };
    for (int64_t i = 1; i < threads; ++i) pool_.Schedule([worker] { worker(); });
    worker();
    while (progress->finished < count) std::this_thread::yield();
  }

 private:
  xla::ffi::ThreadPool pool_;
  std::array<Array<int32_t>, kMaxArrays> arrays_{};
  size_t size_ = 0;
  size_t taken_ = 0;
};

}  // namespace dcgc
