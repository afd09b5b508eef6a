// A dot product for each edge and head. The edges are taken as they come, a block at a time.
#include "cpu/index/edges/weights.isa.h"
#include "cpu/runtime/entry_points.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// The weights are those of the products: a gate, or nothing.
template <class Stored, class Weights>
class Dots {
  using Number = Compute<Stored>;
  using Entry = typename Weights::Entry;
  static constexpr int N = kLanes<Number>;
  static constexpr int64_t kBlock = 512;

 public:
  Dots(const Edges& edges, const Listing& listing, const Weights& weights, const Rows& at_sources,
       const Rows& at_targets, void* result)
      : edges_(edges),
        listing_(listing),
        weights_(weights),
        sides_{{edges, edges.source, at_sources}, {edges, edges.target, at_targets}},
        result_(static_cast<Stored*>(result)) {}

  void run() const {
    parallel_for(edges_.batch * edges_.count, edges_.row_size() + N, [&](Range some) {
      for (int64_t first = some.begin; first < some.end; first += kBlock)
        run_block({first, least(first + kBlock, some.end)}, some.end);
    });
  }

 private:
  struct Side {
    const EdgeEnd& end;
    const Rows& rows;
    PaddedRows<Stored, N> padded;

    Side(const Edges& edges, const EdgeEnd& end, const Rows& rows)
        : end(end),
          rows(rows),
          padded(static_cast<const Stored*>(rows.data), edges.span(end, rows), edges.row_size()) {}
  };

  struct Edge {
    const Stored* rows[2];
    Number scale;
    bool is_skipped;
  };

  void run_block(Range block, int64_t end) const {
    Edge found[kBlock + kLead];
    Entry room[kBlock + kLead] = {};
    const Range ahead{block.begin, least(block.end + kLead, end)};
    for (int64_t i = 0; i < block.size() + kLead; ++i) found[i] = {.scale = 1};
    for (int side = 0; side < 2; ++side) {
      const Side& own = sides_[side];
      for_each_row(edges_, own.end, own.rows, listing_, ahead, [&](int64_t i, int64_t row) {
        found[i].rows[side] = own.padded.at(greatest(row, 0));
        found[i].is_skipped |= row == IndexRule::kNowhere;
      });
    }
    const Entry* const entries = weights_.prepare(block, room);
    if (edges_.gate == Gate::none) {
      for_each_scale<Number>(edges_, listing_, block,
                             [&](int64_t i, Number scale) { found[i].scale = scale; });
    }

    // Wide rows would push each other out of the cache, and so are fetched later.
    const int64_t heads = edges_.heads, width = edges_.width;
    const int64_t lead = least(kLead, ceil_div(4 * kStreamAhead, heads * width * sizeof(Stored)));
    Stored* result = result_ + block.begin * heads;
    const auto for_each_edge = [&](const auto& write) TORCH_OPS_LAMBDA_INLINE {
      for (int64_t i = 0; i < block.size(); ++i, result += heads) {
        if (found[i].is_skipped) [[unlikely]] {
          std::memset(result, 0, heads * sizeof(Stored));
        } else {
          write(Products{weights_, entries[i], found[i], found[i + lead]});
        }
      }
    };
    constexpr int kFew = least(N, 4);
    if (width == 1 && heads > 1) {
      for_each_edge([&](const Products& products) TORCH_OPS_LAMBDA_INLINE {
        for (int64_t head = 0; head < heads; head += N) {
          store_first_as(result + head, products.template at<N>(head) * products.edge.scale,
                         heads - head);
        }
      });
    } else if (kFew < N && width <= kFew) {
      for_each_edge([&](const Products& products) TORCH_OPS_LAMBDA_INLINE {
        products.template sum_heads<kFew>(heads, width, result);
      });
    } else if (std::is_same_v<Number, float> && width > kShortChain * N) {
      for_each_edge([&](const Products& products) TORCH_OPS_LAMBDA_INLINE {
        for (int64_t head = 0; head < heads; ++head)
          store_one(result + head,
                    products.long_sum(Range{0, width}.shifted(head * width)) * products.edge.scale);
      });
    } else {
      for_each_edge([&](const Products& products) TORCH_OPS_LAMBDA_INLINE {
        products.template sum_heads<N>(heads, width, result);
      });
    }
  }

  // Those of one edge's two rows. Reading them prefetches the same part of a later edge's.
  struct Products {
    const Weights& weights;
    const Entry& entry;
    const Edge edge, later;

    template <int kWide>
    TORCH_OPS_INLINE Vec<Number, kWide> at(int64_t component) const {
      using V = Vec<Number, kWide>;
      for (const Stored* row : later.rows) prefetch(row, component * int64_t{sizeof(Stored)});
      const V product = VectorMath::times(load_as<V>(edge.rows[0] + component),
                                          load_as<V>(edge.rows[1] + component));
      return weights.template column<V>(component)(product, entry);
    }

    // Of at most kShortChain vectors.
    template <int kWide>
    TORCH_OPS_INLINE Number sum(Range components) const {
      using V = Vec<Number, kWide>;
      V total{};
      for (; components.size() >= kWide; components.begin += kWide)
        total = VectorMath::plus(total, at<kWide>(components.begin));
      if (components.size() > 0) {
        const auto lanes = static_cast<IntFor<Number>>(components.size());
        total = VectorMath::plus(
            total, lane_numbers<IntsFor<V>>() < lanes ? at<kWide>(components.begin) : V{});
      }
      return fold_lanes(total,
                        [](V a, V b) TORCH_OPS_LAMBDA_INLINE { return VectorMath::plus(a, b); });
    }

    template <int kWide>
    TORCH_OPS_INLINE void sum_heads(int64_t heads, int64_t width, Stored* result) const {
      for (int64_t head = 0, first = 0; head < heads; ++head, first += width)
        store_one(result + head, sum<kWide>({first, first + width}) * edge.scale);
    }

    TORCH_OPS_INLINE Number long_sum(Range components) const {
      constexpr int64_t kChain = kShortChain * N;
      double total = 0;
      for (int64_t first = components.begin; first < components.end; first += kChain)
        total += static_cast<double>(sum<N>({first, least(first + kChain, components.end)}));
      return static_cast<Number>(total);
    }
  };

  const Edges& edges_;
  const Listing& listing_;
  const Weights& weights_;
  Side sides_[2];
  Stored* result_;
};

}  // namespace

void dot_edges(const Edges& given, Element element, const Rows& at_sources, const Rows& at_targets,
               void* result) {
  const Targets targets(given, /*are_wanted=*/true);
  Edges edges = given;
  edges.target = targets.end;
  const Listing listing{};
  const auto run = [&]<class Stored, class Weights>(Stored, const Weights& weights) {
    Dots<Stored, Weights>(edges, listing, weights, at_sources, at_targets, result).run();
  };
  if (edges.gate == Gate::none) {
    with_float_type<int64_t>(element, [&](auto stored) { run(stored, Unweighted()); });
  } else {
    with_float_type(element,
                    [&]<class T>(T stored) { run(stored, GatedWeights<T>(edges, listing)); });
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
