// Maxima and minima of single elements of up to 32 bits. An update and its row make one *entry* of
// 64 bits, and the greatest entry wins. That takes one access and no branch, in any order.
#pragma once

#include "cpu/index/scatter/positions.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// From its top, an entry has a key that orders the values, a rank that falls as the rows rise, and
// a sign. The key alone would lose that of a zero or a NaN.
template <class Stored>
  requires(sizeof(Stored) <= 4)
class PackedContest {
  static constexpr int64_t kEmpty = INT64_MIN;
  static constexpr int64_t kHeld = INT32_MAX;  // the rank of the result's own value
  static constexpr bool kIsFloat = std::is_floating_point_v<Compute<Stored>>;
  static constexpr int N = kLanes<int64_t>;

 public:
  PackedContest(const GatherGeometry& geometry, bool is_minimum, const Stored* updates,
                const void* indices, Stored* result, int64_t* winners)
      : geometry_(geometry),
        rule_(is_minimum),
        size_(geometry.index.bins()),
        updates_(updates),
        indices_(indices),
        result_(result),
        winners_(winners) {}

  // With few tables, threads take pieces of the rows, which have entries of their own.
  void run() const {
    announce(Strategy::packed);
    const int64_t rows = geometry_.lookups, tables = geometry_.tables();
    const int64_t most_pieces = least(rows / (4 * size_), 2 * rows / kElementsPerThread);
    const int64_t pieces = tables > 1 ? 1 : greatest(least(thread_count(), most_pieces), 1);
    const int64_t pitch = round_up(size_, kCacheLine);
    parallel_for(tables, 2 * (rows + size_), [&](Range some) {
      const Scratch<int64_t> entries(pieces * pitch);
      for (int64_t table = some.begin; table < some.end; ++table) {
        parallel_for(pieces, kElementsPerThread, [&](Range own) {
          for (int64_t piece = own.begin; piece < own.end; ++piece)
            enter(table, {rows * piece / pieces, rows * (piece + 1) / pieces},
                  entries.data() + piece * pitch);
        });
        parallel_for(size_, 2 * pieces, [&](Range bins) {
          write(table * size_ + bins.begin, bins.size(), entries.data() + bins.begin, pieces,
                pitch);
        });
      }
    });
  }

 private:
  using Number = std::conditional_t<kIsFloat, float, int32_t>;
  using Rule = Extreme<Number, VectorMath>;

  template <class Ranks>
  TORCH_OPS_INLINE static Ranks pack(const Rule& rule, const Stored* values, Ranks ranks) {
    using Ints = Vec<int32_t, kWidth<Ranks>>;
    const auto value = rule.lift(load_as<Vec<Number, kWidth<Ranks>>>(values));
    Ints key = reinterpret<Ints>(value);
    const Ints sign = key >> 31;
    if constexpr (kIsFloat)
      key = value != value ? splat<Ints>(INT32_MAX) : ((key & INT32_MAX) ^ sign) - sign;
    return convert<int64_t>(key) << 32 | ranks << 1 | convert<int64_t>(sign & 1);
  }

  __attribute__((noinline)) void enter(int64_t table, Range rows, int64_t* entries) const {
    const Rule rule = rule_;
    const auto size = static_cast<uint64_t>(size_);
    const Stored* const updates = updates_ + table * geometry_.lookups;
    const int64_t list = table / geometry_.outer.count() * geometry_.lookups;
    for (int64_t bin = 0; bin < size_; bin += N) store(entries + bin, splat<Vec<int64_t>>(kEmpty));
    Positions positions(geometry_, indices_);
    int64_t packed[Positions::kMost];
    for (int64_t first = rows.begin; first < rows.end; first += Positions::kMost) {
      const int64_t count = least(Positions::kMost, rows.end - first);
      const int64_t* const block = positions.of(list + first, count, 1);
      for_each_vector<N>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
        const auto ranks = kHeld - 1 - first - i - lane_numbers<Vec<int64_t, lanes>>();
        store(packed + i, pack(rule, updates + first + i, ranks));
      });
      for_each_run(
          block, count, [&](int64_t position, int64_t i, auto length) TORCH_OPS_LAMBDA_INLINE {
            if (static_cast<uint64_t>(position) >= size) [[unlikely]]
              return;
            int64_t best = packed[i];
            unrolled<length - 1>([&](int later) TORCH_OPS_LAMBDA_INLINE {
              best = greatest(best, packed[i + 1 + later]);
            });
            best = greatest(best, entries[position]);
            asm("" : "+r"(best));  // or the compiler would store it only if it is new, by a branch
            entries[position] = best;
          });
    }
  }

  // A result that is started from leaves `winners` as it was, wherever it holds.
  void write(int64_t address, int64_t count, const int64_t* entries, int64_t pieces,
             int64_t pitch) const {
    const Rule rule = rule_;
    const bool holds_values = geometry_.starts_from_result;
    Stored* const result = result_ + address;
    int64_t* const winners = winners_ == nullptr ? nullptr : winners_ + address;
    for_each_vector<N>(count, [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
      using V = Vec<int64_t, lanes>;
      V best = holds_values ? pack(rule, result + i, splat<V>(kHeld)) : splat<V>(kEmpty);
      for (int64_t piece = 0; piece < pieces; ++piece)
        best = VectorMath::maximum(best, load<V>(entries + piece * pitch + i));

      auto bits = convert<int32_t>(best >> 32);
      if constexpr (kIsFloat) {
        const auto sign = -convert<int32_t>(best & 1);
        bits = (bits < 0 ? VectorMath::plus(bits, sign) ^ sign : bits) | (sign & INT32_MIN);
      }
      const auto value = rule.finish(reinterpret<Vec<Number, lanes>>(bits));
      store_as(result + i, convert<int32_t>(best == kEmpty) ? decltype(value){} : value);
      if (winners == nullptr) return;
      const V rows = kHeld - 1 - (best >> 1 & kHeld);
      store(winners + i,
            holds_values ? (rows < 0 ? load<V>(winners + i) : rows) : rows | (best == kEmpty));
    });
  }

  const GatherGeometry& geometry_;
  Rule rule_;
  int64_t size_;
  const Stored* updates_;
  const void* indices_;
  Stored* result_;
  int64_t* winners_;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
