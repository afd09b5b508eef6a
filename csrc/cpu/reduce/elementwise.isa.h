// Element-wise work on a run of totals.
#pragma once

#include "cpu/reduce/sum.isa.h"
#include "cpu/reduce/totals.isa.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Calls body(i, lanes) on ever narrower vectors that tile [first, count), which is shorter than 2N.
template <int N, class Body>
TORCH_OPS_INLINE void for_each_last_vector(int64_t first, int64_t count, const Body& body) {
  const int64_t taken = (count - first) & N;
  if (taken != 0) body(first, std::integral_constant<int, N>());
  if constexpr (N > 1) for_each_last_vector<N / 2>(first + taken, count, body);
}

// The same for [0, count). `prepare(i)` comes before each whole vector, and once before the rest.
template <int N, class Prepare, class Body>
TORCH_OPS_INLINE void for_each_vector(int64_t count, const Prepare& prepare, const Body& body) {
  int64_t i = 0;
  for (; i + N <= count; i += N) {
    prepare(i);
    body(i, std::integral_constant<int, N>());
  }
  if (i == count) return;
  prepare(i);
  for_each_last_vector<N / 2>(i, count, body);
}

template <int N, class Body>
TORCH_OPS_INLINE void for_each_vector(int64_t count, const Body& body) {
  for_each_vector<N>(count, [](int64_t) {}, body);
}

template <class Reduction, class Number>
__attribute__((noinline)) void start_run(const Reduction& reduction,
                                         Totals<Reduction, Number> totals, int64_t count) {
  // Unlike stores, a long memset does not first read the lines that it fills.
  if constexpr (std::is_same_v<Reduction, Summation<typename Reduction::Number>>) {
    std::memset(totals.firsts, 0, count * sizeof(Number));
    return;
  }
  for_each_vector<kLanes<Number>>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
    totals.set(i, reduction.template identity<Vec<Number, lanes>>());
  });
}

// Prefetches the cells that lie `ahead` bytes further on.
template <class Reduction, class Number, class Stored>
TORCH_OPS_INLINE void merge_cells(const Reduction& reduction, Totals<Reduction, Number> totals,
                                  const Stored* cells, int64_t count, int64_t ahead) {
  const auto prefetch_ahead = [&](int64_t i)
                                  TORCH_OPS_LAMBDA_INLINE { prefetch(cells + i, ahead); };
  for_each_vector<kLanes<Number>>(
      count, prefetch_ahead, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
        const auto later = reduction.lift(load_as<Vec<Number, lanes>>(cells + i));
        totals.set(i, reduction.merge(totals.template get<lanes>(i), later));
      });
}

template <class Reduction, class Number>
void merge_totals(const Reduction& reduction, Totals<Reduction, Number> totals,
                  Totals<Reduction, Number> later, int64_t count) {
  const auto prefetch_ahead = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    prefetch(later.firsts + i, kStreamAhead);
  };
  for_each_vector<kLanes<Number>>(
      count, prefetch_ahead, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
        totals.set(i, reduction.merge(totals.template get<lanes>(i), later.template get<lanes>(i)));
      });
}

// Finishes `count` totals of `cells` each, which are readable for a vector beyond. A result that is
// `started_from` comes before their first cell, and does not add to a divisor.
template <class Reduction, class Number, class Stored>
TORCH_OPS_INLINE void write_run(const Reduction& reduction, Totals<Reduction, Number> totals,
                                int64_t count, int64_t cells, Stored* result, bool started_from) {
  constexpr int N = kLanes<Number>;
  if constexpr (!Reduction::kTracksOffsets) {
    if (started_from) [[unlikely]] {
      return for_each_vector<N>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
        const auto first = reduction.lift(load_as<Vec<Number, lanes>>(result + i));
        const auto total = reduction.merge(first, totals.template get<lanes>(i));
        store_as(result + i,
                 reduction.finish(total, splat<Vec<Number, lanes>>(static_cast<Number>(cells))));
      });
    }
  }
  const auto divisor = splat<Vec<Number>>(static_cast<Number>(cells));
  const auto finished = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
    return narrow<Stored>(reduction.finish(totals.template get<N>(i), divisor));
  };
  int64_t i = 0;
  for (; i + N <= count; i += N) {
    prefetch(result + i, kStreamAhead);
    store(result + i, finished(i));
  }
  if (i < count) store_first(result + i, finished(i), count - i);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
