// Runs a tile's passes. A *source* has get(at), which reads a vector of totals, and get_some(at),
// which may reach past its end. A *sink* has set(at, total, count), where only `count` lanes
// matter.
#pragma once

#include "cpu/pool/axes/plan.h"
#include "cpu/reduce/carry.isa.h"
#include "cpu/reduce/totals.isa.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Totals in scratch memory, which has room for a whole vector after the last.
template <class Reduction>
struct Between {
  Totals<Reduction> totals;

  TORCH_OPS_INLINE auto get(int64_t at) const { return totals.get(at); }
  TORCH_OPS_INLINE auto get_some(int64_t at) const { return get(at); }
  TORCH_OPS_INLINE void set(int64_t at, auto total, int64_t) const { totals.set(at, total); }
};

inline constexpr int kAxisVectors = 4;

// The chains of the passes add up.
inline constexpr int64_t kAxisChain = kShortChain / kPoolAxes;

template <class Reduction, class Source, class Sink>
__attribute__((noinline)) void reduce_axis(const Reduction reduction, const AxisPass pass,
                                           const Source source, const Sink sink) {
  using V = Vec<typename Reduction::Number>;
  constexpr int N = kWidth<V>;
  const int64_t inner = pass.inner;
  // Several vectors share the work of each window. They are neighbours, or else in several lines.
  const bool takes_lines = inner >= N && inner <= 2 * N && pass.lines >= kAxisVectors;
  int64_t reads[kAxisVectors], writes[kAxisVectors];
  TORCH_OPS_UNROLL for (int v = 0; v < kAxisVectors; ++v) {
    const int64_t neighbour = v == 0 ? 0 : least(v * N, inner - N);
    reads[v] = takes_lines ? v * pass.cells * inner : neighbour;
    writes[v] = takes_lines ? v * pass.windows * inner : neighbour;
  }
  const auto reduce = [&](int64_t from, int64_t taps, int64_t to,
                          auto vectors) TORCH_OPS_LAMBDA_INLINE {
    constexpr int kVectors = decltype(vectors)::value;
    const auto get = [&](int64_t at) TORCH_OPS_LAMBDA_INLINE {
      return kVectors == 1 ? source.get_some(at) : source.get(at);
    };
    typename Reduction::template Total<V> totals[kVectors];
    TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) totals[v] = get(from + reads[v]);
    const auto take = [&](int64_t tap, int64_t end) TORCH_OPS_LAMBDA_INLINE {
      for (; tap < end; ++tap) {
        const auto shift = static_cast<LaneOf<IntsFor<V>>>(tap * pass.offset_step);
        TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) {
          totals[v] = reduction.merge(totals[v],
                                      reduction.shifted(get(from + tap * inner + reads[v]), shift));
        }
      }
    };
    if (Reduction::kDrifts && taps > kAxisChain) [[unlikely]] {
      Carry<Reduction, V> carries[kVectors];
      TORCH_OPS_UNROLL for (auto& carry : carries) carry.start(reduction);
      for (int64_t tap = 1; tap < taps; tap += kAxisChain) {
        TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) carries[v].take(reduction, totals[v]);
        take(tap, least(tap + kAxisChain, taps));
      }
      TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) carries[v].settle(reduction, totals[v]);
    } else {
      take(1, taps);
    }
    TORCH_OPS_UNROLL for (int v = 0; v < kVectors; ++v) sink.set(to + writes[v], totals[v], inner);
  };

  const int64_t at_once = takes_lines ? kAxisVectors : 1;
  const int64_t several = takes_lines ? N : kAxisVectors * N;  // what those cover of `inner`
  for (int64_t next = 0; next < pass.lines; next += at_once) {
    const int64_t line = least(next, pass.lines - at_once);
    WindowWalk walk = pass.walk;
    for (int64_t window = 0; window < pass.windows; ++window) {
      const Range cells = walk.next();
      const int64_t from = (line * pass.cells + cells.begin) * inner;
      const int64_t to = (line * pass.windows + window) * inner;
      const auto cover = [&](int64_t width, auto vectors) TORCH_OPS_LAMBDA_INLINE {
        for (int64_t i = 0; i < inner; i += width) {
          const int64_t at = greatest(least(i, inner - width), 0);
          reduce(from + at, cells.size(), to + at, vectors);
        }
      };
      takes_lines || inner > 2 * N ? cover(several, std::integral_constant<int, kAxisVectors>())
                                   : cover(N, std::integral_constant<int, 1>());
    }
  }
}

// Calls put(i, total) for each i with the transposition of the square whose rows are get(i).
template <int N, class Get, class Put>
TORCH_OPS_INLINE void transpose_square(const Get& get, const Put& put) {
  using Total = decltype(get(0));
  if constexpr (kIsPair<Total>) {
    decltype(Total::first) firsts[N];
    decltype(Total::second) seconds[N];
    TORCH_OPS_UNROLL for (int i = 0; i < N; ++i) {
      const Total total = get(i);
      firsts[i] = total.first;
      seconds[i] = total.second;
    }
    transpose(firsts);
    transpose(seconds);
    TORCH_OPS_UNROLL for (int i = 0; i < N; ++i) put(i, Total{firsts[i], seconds[i]});
  } else {
    Total rows[N];
    TORCH_OPS_UNROLL for (int i = 0; i < N; ++i) rows[i] = get(i);
    transpose(rows);
    TORCH_OPS_UNROLL for (int i = 0; i < N; ++i) put(i, rows[i]);
  }
}

// Each lane's run of `length` elements. The last lanes may repeat lines that others have.
template <int N>
struct LaneRuns {
  int64_t starts[N];
  int64_t length;

  TORCH_OPS_INLINE LaneRuns(const AxisPass& pass, int64_t first_line, int64_t positions)
      : length(pass.lane_lines * positions * pass.inner) {
    for (int lane = 0; lane < N; ++lane) {
      const int64_t line = least(first_line + lane * pass.lane_lines, pass.lines - pass.lane_lines);
      starts[lane] = line * positions * pass.inner;
    }
  }

  template <class Body>
  TORCH_OPS_INLINE void for_each_square(const Body& body) const {
    for (int64_t i = 0; i < length; i += N) body(greatest(least(i, length - N), 0));
  }
};

template <int N, class Source, class Transposed>
__attribute__((noinline)) void transpose_in(const LaneRuns<N>& runs, const Source source,
                                            const Transposed transposed) {
  runs.for_each_square([&](int64_t at) TORCH_OPS_LAMBDA_INLINE {
    transpose_square<N>(
        [&](int lane) TORCH_OPS_LAMBDA_INLINE { return source.get_some(runs.starts[lane] + at); },
        [&](int i, auto total) TORCH_OPS_LAMBDA_INLINE { transposed.set((at + i) * N, total, N); });
  });
}

template <int N, class Transposed, class Sink>
__attribute__((noinline)) void transpose_out(const LaneRuns<N>& runs, const Transposed transposed,
                                             const Sink sink) {
  runs.for_each_square([&](int64_t at) TORCH_OPS_LAMBDA_INLINE {
    transpose_square<N>([&](int i) TORCH_OPS_LAMBDA_INLINE { return transposed.get((at + i) * N); },
                        [&](int lane, auto total) TORCH_OPS_LAMBDA_INLINE {
                          sink.set(runs.starts[lane] + at, total, runs.length);
                        });
  });
}

// One thread's scratch memory, and the passes through it.
template <class Reduction>
class AxisPasses {
  static constexpr int N = kLanes<typename Reduction::Number>;

 public:
  // The caller keeps up to `most_outside` totals at one end of a tile.
  AxisPasses(const Reduction& reduction, const AxesPlan& plan, int64_t most_outside)
      : reduction_(reduction),
        between_size_(round_up(greatest(plan.most_between, most_outside), N) + N),
        transposed_size_(plan.most_transposed + N * N),
        scratch_(2 * (between_size_ + transposed_size_), kZeroed) {}

  // Pass i reads between(i), and writes between(i + 1).
  TORCH_OPS_INLINE Between<Reduction> between(int i) const {
    return {scratch_.view().from(i % 2 * between_size_)};
  }

  template <class Source, class Sink>
  void run(const AxisPass& pass, const Source& source, const Sink& sink) const {
    if (pass.lane_lines == 0) return reduce_axis(reduction_, pass, source, sink);
    const Between<Reduction> cells{scratch_.view().from(2 * between_size_)};
    const Between<Reduction> windows{cells.totals.from(transposed_size_)};
    AxisPass transposed = pass;
    transposed.lines = pass.lane_lines;
    transposed.inner *= N;
    for (int64_t line = 0; line < pass.lines; line += N * pass.lane_lines) {
      transpose_in(LaneRuns<N>(pass, line, pass.cells), source, cells);
      reduce_axis(reduction_, transposed, cells, windows);
      transpose_out(LaneRuns<N>(pass, line, pass.windows), windows, sink);
    }
  }

 private:
  Reduction reduction_;
  int64_t between_size_, transposed_size_;
  ScratchTotals<Reduction> scratch_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
