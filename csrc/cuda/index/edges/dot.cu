// A dot product for each edge and head. A *team* of neighbouring threads in a warp takes a few of
// them. Its threads read the two rows side by side, and then add up their parts by shuffles.
#include "cuda/index/edges/ends.h"
#include "cuda/index/edges/weights.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {
namespace {

template <class T, class Index>
struct Table {
  const T* data;
  Index batch_stride, stride;

  explicit Table(const Rows& rows)
      : data(static_cast<const T*>(rows.data)),
        batch_stride(static_cast<Index>(rows.batch_stride)),
        stride(static_cast<Index>(rows.stride)) {}

  TORCH_OPS_DEVICE const T* at(Index entry, Index node, Index component) const {
    return data + (entry * batch_stride + node * stride + component);
  }
};

template <class T, int N, class Index>
struct DotRows {
  using Number = Compute<T>;
  // A team's products. Only without a gate can their loads be in flight together.
  static constexpr int kItems = N > 1 ? 4 : 1, kResidentBlocks = 3;
  static constexpr int kSteps = 128;  // of a float32 chain, which leaves room for the shuffles
  static_assert(kSteps + N + 8 <= kLongestChain);

  int32_t team_bits;
  Index items;
  Divider<Index> heads, count;
  const Index *sources, *targets;
  Table<T, Index> at_sources, at_targets;
  EdgeWeights<T, Index> weights;
  T* result;

  static void run(const Edges& edges, const Index* sources, const Index* targets,
                  const Rows& at_sources, const Rows& at_targets, void* result) {
    const int team_bits = bits_for(least(edges.width / N, kWarpThreads) - 1);
    const int64_t items = edges.batch * edges.count * edges.heads;
    launch_blocks(ceil_div(items, kItems * (kBlockThreads >> team_bits)),
                  DotRows{team_bits, static_cast<Index>(items), Divider<Index>(edges.heads),
                          Divider<Index>(edges.count), sources, targets,
                          Table<T, Index>(at_sources), Table<T, Index>(at_targets),
                          EdgeWeights<T, Index>(edges), static_cast<T*>(result)});
  }

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const int32_t team = 1 << team_bits, lane = this_thread() & (team - 1);
    const int32_t teams = kBlockThreads >> team_bits;
    const Index first = block * kItems * teams + (this_thread() >> team_bits);
    const Index width = weights.width.divisor;

    Edge<Index> edges[kItems];
    Index starts[kItems];
    bool is_skipped[kItems];
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      Index number = lesser(first + i * teams, items - 1);
      starts[i] = peel(number, heads) * width;
      const Index source = read_only(sources + number), target = read_only(targets + number);
      edges[i] = {count.quotient(number), number, greater(source, 0), greater(target, 0)};
      is_skipped[i] = (source | target) < 0;
    }

    Number totals[kItems] = {};
    std::conditional_t<std::is_same_v<Number, float>, double, Number> carried[kItems] = {};
    int32_t steps = 0;
#pragma unroll 1
    for (Index along = lane * N; along < width; along += team * N) {
      Pack<T, N> ours[kItems], theirs[kItems];
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        ours[i] = load<N>(at_sources.at(edges[i].entry, edges[i].source, starts[i] + along));
        theirs[i] = load<N>(at_targets.at(edges[i].entry, edges[i].target, starts[i] + along));
      }
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        Number part = 0;
#pragma unroll
        for (int slot = 0; slot < N; ++slot)
          part += static_cast<Number>(ours[i][slot]) * static_cast<Number>(theirs[i][slot]);
        totals[i] += N == 1 ? weights.gated(part, edges[i], starts[i] + along) : part;
      }
      if (++steps % kSteps != 0) continue;
#pragma unroll
      for (int i = 0; i < kItems; ++i) {
        carried[i] += totals[i];
        totals[i] = 0;
      }
    }

#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (steps >= kSteps) totals[i] = static_cast<Number>(carried[i] + totals[i]);
    }
#pragma unroll 1
    for (int32_t distance = team / 2; distance > 0; distance /= 2) {
#pragma unroll
      for (Number& total : totals) total += __shfl_xor_sync(~0u, total, distance);
    }
    if (lane > 0) return;
#pragma unroll
    for (int i = 0; i < kItems; ++i) {
      if (first + i * teams < items)
        result[first + i * teams] =
            static_cast<T>(is_skipped[i] ? 0 : totals[i] * weights.scale(edges[i]));
    }
  }
};

}  // namespace

void dot_edges(const Edges& edges, Element element, const Rows& at_sources, const Rows& at_targets,
               void* result) {
  const int64_t largest = greatest(largest_index(edges, edges.source, at_sources),
                                   largest_index(edges, edges.target, at_targets));
  with_index(is_narrow(largest), [&]<class Index>(Index) {
    const Scratch<Index> sources(edges.batch * edges.count), targets(edges.batch * edges.count);
    locate_end<Index>(edges, edges.source, nullptr, sources.get());
    locate_end<Index>(edges, edges.target, nullptr, targets.get());
    const auto run = [&]<class T>(T) {
      auto* dot = DotRows<T, 1, Index>::run;
      if constexpr (std::is_same_v<Compute<T>, float> && sizeof(Index) == 4) {
        if (takes_packs<T>(edges, at_sources) && takes_packs<T>(edges, at_targets))
          dot = DotRows<T, kPackSize<T>, Index>::run;
      }
      dot(edges, sources.get(), targets.get(), at_sources, at_targets, result);
    };
    // Unsigned integers give the same bits, and their overflow is defined.
    element == Element::int64 ? run(uint64_t{}) : with_float(element, run);
  });
}

}  // namespace torch_ops::cuda
