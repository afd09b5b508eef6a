// The tabled strategy: loads each tile, takes it through its passes, and writes it.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/padding.isa.h"
#include "cpu/pool/tabled/plan.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/reduce/order.isa.h"
#include "cpu/runtime/lookahead.isa.h"
#include "cpu/runtime/padded.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/shuffle.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A cell's offset is its tap's, plus any that an earlier pass left there.
template <bool kHasOffsets, class Reduction>
__attribute__((noinline)) void follow_pass(const Reduction reduction, const TabledPlan::Pass& pass,
                                           const Totals<Reduction> from, const Totals<Reduction> to,
                                           int64_t pitch, Lookahead& lookahead) {
  using V = Vec<float>;
  using Ints = IntsFor<V>;
  constexpr int N = kWidth<V>;
  const int64_t* const bounds = pass.shuffles->bounds.data();
  const int64_t* const starts = pass.shuffles->starts.data();
  const int8_t *const all_picks = pass.shuffles->picks.data(), *const all_taps =
                                                                   pass.shuffles->taps.data();
  const auto offset_step = static_cast<int32_t>(pass.offset_step);
  Lookahead ahead = lookahead;

  for (int64_t vector = 0, vectors = ceil_div(pass.targets, N); vector < vectors; ++vector) {
    typename Reduction::template Total<V> totals[kTileGroups];
    TORCH_OPS_UNROLL for (auto& total : totals) total = reduction.template identity<V>();
    const int64_t first = bounds[vector], count = bounds[vector + 1] - first;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t step = first + in_merge_order<Reduction>(i, count);
      const auto picks = load_as<Ints>(all_picks + step * N);
      const Ints offsets = load_as<Ints>(all_taps + step * N) * offset_step;
      const auto picked = [&](auto part) TORCH_OPS_LAMBDA_INLINE { return permute(part, picks); };
      ahead.step();
      TORCH_OPS_UNROLL for (int group = 0; group < kTileGroups; ++group) {
        const int64_t at = group * pitch + starts[step];
        auto cells = map_parts(picked, from.get(at));
        if constexpr (Reduction::kTracksOffsets)
          cells.second = kHasOffsets ? cells.second + offsets : offsets;
        totals[group] =
            merge_next(reduction, totals[group], without_padding(reduction, ~picks, cells));
      }
    }
    TORCH_OPS_UNROLL for (int group = 0; group < kTileGroups; ++group) {
      to.set(group * pitch + vector * N, totals[group]);
    }
  }
  lookahead = ahead;
}

// For each group, calls read(its first element in the `source`, count, totals to set), and later
// write(its first element in the result, count, totals).
template <class Reduction, class Stored, class Read, class Write>
void for_each_tabled_group(const Reduction& reduction, const PoolGeometry& geometry,
                           const TabledPlan& plan, const Stored* source, const Read& read,
                           const Write& write) {
  announce(Strategy::tabled);
  const TabledPlan::Pass &first = plan.passes[0], &last = plan.passes[plan.pass_count - 1];
  const int64_t group_planes = plan.group_planes, tile_planes = kTileGroups * group_planes;
  const int64_t source_plane = first.sources / group_planes,
                result_plane = last.targets / group_planes;
  const int64_t tile_bytes = kTileGroups * first.sources * sizeof(Stored);
  int64_t steps = 1;
  for (int i = 0; i < plan.pass_count; ++i) steps += plan.passes[i].shuffles->bounds.back();
  const Lookahead pace(source, 0, tile_bytes, steps);

  parallel_for(
      ceil_div(geometry.planes, tile_planes), 2 * kTileGroups * plan.group_pitch, [&](Range tiles) {
        // Zeroed, so that even its garbage is defined.
        const int64_t pitch = kTileGroups * plan.group_pitch + kLanes<float>;
        const ScratchTotals<Reduction> buffers(2 * pitch, kZeroed);
        for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) {
          Totals<Reduction> from = buffers.view(), to = from.from(pitch);
          const int64_t plane = tile * tile_planes;
          const auto for_each_group = [&](int64_t plane_size,
                                          const auto& move) TORCH_OPS_LAMBDA_INLINE {
            for (int64_t group = 0, own = plane; group < kTileGroups && own < geometry.planes;
                 ++group, own += group_planes) {
              move(own * plane_size, least(group_planes, geometry.planes - own) * plane_size,
                   from.from(group * plan.group_pitch));
            }
          };
          for_each_group(source_plane, read);
          Lookahead ahead = pace;
          ahead.move_to((tile + 1) * tile_bytes);
          ahead = ahead.within(geometry.planes * source_plane * sizeof(Stored));
          for (int i = 0; i < plan.pass_count; ++i) {
            i == 0 ? follow_pass<false>(reduction, first, from, to, plan.group_pitch, ahead)
                   : follow_pass<Reduction::kTracksOffsets>(reduction, plan.passes[i], from, to,
                                                            plan.group_pitch, ahead);
            std::swap(from, to);
          }
          for_each_group(result_plane, write);
        }
      });
}

// Calls body(i) for vectors that cover `count` elements. The last may overlap, or reach beyond.
template <class Body>
TORCH_OPS_INLINE void cover(int64_t count, const Body& body) {
  constexpr int N = kLanes<float>;
  for (int64_t i = 0; i + N < count; i += N) body(i);
  body(greatest(count - N, 0));
}

template <class Reduction, class Stored>
void pool_tabled(const Reduction& reduction, const PoolJob& job, const PoolArrays<Stored>& arrays) {
  using V = Vec<float>;
  const TabledPlan plan(job);
  const Padded<Stored, kWidth<V>> padded(arrays.input, job.geometry.input_size());
  for_each_tabled_group(
      reduction, job.geometry, plan, arrays.input,
      [&](int64_t first, int64_t count, Totals<Reduction> totals) TORCH_OPS_LAMBDA_INLINE {
        const auto lift = reduction.reducer.lift;
        const Stored* const cells =
            count < kWidth<V> ? padded.view().at(first) : arrays.input + first;
        cover(count, [=](int64_t i) TORCH_OPS_LAMBDA_INLINE {
          prefetch(cells + i, kStreamAhead);
          const auto total = lift(load_as<V>(cells + i));
          // Offsets come from the first pass.
          if constexpr (Reduction::kTracksOffsets) {
            store(totals.firsts + i, total);
          } else {
            totals.set(i, total);
          }
        });
      },
      [&](int64_t first, int64_t count, Totals<Reduction> totals) TORCH_OPS_LAMBDA_INLINE {
        cover(count,
              [=, divisors = plan.divisors.data(),
               first_reals = plan.first_real_offsets.data()](int64_t i) TORCH_OPS_LAMBDA_INLINE {
                auto total = totals.get(i);
                if constexpr (Reduction::kTracksOffsets) {
                  total = reduction.merge(
                      reduction.template identity<V>(load<IntsFor<V>>(first_reals + i)), total);
                }
                prefetch(arrays.output + first + i, kStreamAhead);
                arrays.put_first(first + i, reduction, total,
                                 Reduction::kDivides ? load<V>(divisors + i) : V{}, count - i);
              });
      });
}

template <class Stored>
void mean_adjoint_tabled(const PoolJob& job, const AdjointArrays<Stored>& arrays) {
  using V = Vec<float>;
  using Sums = Totals<Summation<float>>;
  const TabledPlan plan(job);
  const Padded<Stored, kWidth<V>> padded(arrays.grad, job.geometry.output_size());
  for_each_tabled_group(
      Summation<float>(), job.geometry, plan, arrays.grad,
      [&](int64_t first, int64_t count, Sums shares) TORCH_OPS_LAMBDA_INLINE {
        const Stored* const grad =
            count < kWidth<V> ? padded.view().at(first) : arrays.grad + first;
        cover(count, [=, divisors = plan.divisors.data()](int64_t i) TORCH_OPS_LAMBDA_INLINE {
          store(shares.firsts + i, load_as<V>(grad + i) / load<V>(divisors + i));
        });
      },
      [&](int64_t first, int64_t count, Sums sums)
          TORCH_OPS_LAMBDA_INLINE { store_run(arrays.grad_input + first, sums.firsts, count); });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
