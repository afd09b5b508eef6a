// Reduces bags of slices, for gather_reduce and for the scatters once they have grouped their
// lookups. A bag is read in chains of at most kShortChain lookups. chains.isa.h reduces each, a few
// vectors of the slices' components at a time, and this merges the chains' totals in order. A long
// bag is cut into *pieces* of many chains, which are merged at the end, so that one bag can use
// every thread. No cut depends on the number of threads, so neither does a result.
#pragma once

#include <initializer_list>

#include "core/strategy.h"
#include "cpu/index/bags/bags.h"
#include "cpu/index/bags/chains.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored, class Weights = Unweighted>
class BagReducer {
  using Number = typename Reduction::Number;
  static constexpr bool kTracks = Reduction::kTracksOffsets;
  // Between chains, a sum needs the precision, and a winner needs lanes of 64 bits.
  using Long = std::conditional_t<Reduction::kDrifts || kTracks, double, Number>;

  static constexpr int64_t kMaxComponents = 2048;
  static constexpr int64_t kMostPieces = 64;
  static constexpr int64_t kClearedBytes = 128 << 10;  // which stay in L2

 public:
  BagReducer(const Reduction& reduction, const GatherGeometry& geometry, const Stored* params,
             const void* indices, const Bags& bags, Stored* result, int64_t* winners,
             const Weights& weigh = {})
      : reduction_(reduction),
        weigh_(weigh),
        geometry_(geometry),
        params_(params, span_of(geometry)),
        indices_(indices),
        bags_(bags),
        result_(result),
        winners_(winners),
        outers_(geometry.outer.count()),
        width_(geometry.slice.count()),
        components_(least(width_, kMaxComponents)),
        stripes_(ceil_div(width_, components_)),
        pitch_(round_up(components_, kLanes<Number>) + kLanes<Number>),
        lookups_(bags.count == 0 ? 0 : bags[bags.count - 1].end),
        bins_(geometry.batch.count() * geometry.bags),
        piece_(round_up(greatest(ceil_div(outers_ * stripes_ * lookups_, kMostPieces),
                                 ceil_div(kElementsPerThread, components_)),
                        kShortChain)) {}

  // A *pass* is one outer position and one stripe of components, through all the bags. Threads take
  // equal shares of the cost: lookups to read plus bins to write.
  void run() const {
    const int64_t passes = outers_ * stripes_, pass_cost = lookups_ + bins_;
    const Pieces pieces(lookups_ < 2 * piece_ ? 0 : passes * lookups_ / piece_, pitch_);
    parallel_for(passes * pass_cost, components_ + 4, [&](Range share) {
      Worker worker(*this);
      for (int64_t pass = share.begin / pass_cost; pass * pass_cost < share.end; ++pass)
        run_pass(worker, pass, share.shifted(-pass * pass_cost), pieces);
    });
    merge_pieces(pieces);
  }

 private:
  using Table = TableView<Reduction, Stored>;

  // From the first element of the tables to beyond their last.
  static int64_t span_of(const GatherGeometry& geometry) {
    if (geometry.index.axes.count() == 0) return 0;
    int64_t span = geometry.slice.count();
    for (const StridedAxes* axes : {&geometry.batch, &geometry.outer, &geometry.index.axes})
      span += axes->address(axes->count() - 1);
    return span;
  }

  struct Target {
    int64_t address;  // in the result
    int64_t component, components;
  };

  // The totals of several chains. A winner is kept as its position on the indexed axis.
  struct LongTotals {
    Totals<Reduction, Long> totals;
    int64_t count;  // of real lookups
  };

  struct Piece {
    Target target;
    int64_t count;
    bool is_last;  // of its bag
  };

  // A piece is stored at its first lookup's number over piece_. None is shorter than that, so no
  // two collide. Unused entries stay zeroed, and merge as empty pieces.
  struct Pieces {
    Pieces(int64_t count, int64_t pitch)
        : count(count), list(count, kZeroed), totals(count * pitch, kZeroed) {}

    int64_t count;
    Scratch<Piece> list;
    ScratchTotals<Reduction, Long> totals;
  };

  struct Worker {
    explicit Worker(const BagReducer& reducer)
        : chains(reducer.geometry_.index, reducer.indices_, reducer.lookups_,
                 reducer.geometry_.lookups, reducer.components_ * int64_t{sizeof(Stored)}, kTracks),
          of_chain(reducer.pitch_, kZeroed),
          of_bag(reducer.pitch_, kZeroed) {}

    Chains chains;
    ScratchTotals<Reduction> of_chain;
    ScratchTotals<Reduction, Long> of_bag;
  };

  // A pass costs one unit for each lookup and each bin, in order. So work starts at the unit
  // `first lookup + bin`. This does the bags, pieces and empty bins that start within `share`.
  void run_pass(Worker& worker, int64_t pass, Range share, const Pieces& pieces) const {
    const int64_t outer = pass / stripes_, component = pass % stripes_ * components_;
    const int64_t per_batch = geometry_.bags, components = least(components_, width_ - component);
    const Bags bags = bags_;
    const int64_t beyond = first_bag_from(share.end);
    int64_t bag =
        bags.first_where([&](int64_t i) { return bags[i].end + bags.bin(i) >= share.begin; });
    // Bins that have no bag are cleared many at a time, just ahead of the writes between them.
    const bool clears = bags.count < bins_ && !geometry_.starts_from_result;
    Range uncleared = clears ? Range{first_bin_from(share.begin), first_bin_from(share.end)}
                             : Range{bins_, bins_};
    const int64_t cleared_at_once = ceil_div(kClearedBytes, components_ * sizeof(Stored));

    while (bag < beyond) {
      const int64_t batch = bags.bin(bag) / per_batch, next_batch = (batch + 1) * per_batch;
      const Table table = params_.view().from(geometry_.batch.address(batch) +
                                              geometry_.outer.address(outer) + component);
      const int64_t first_slice = (batch * (outers_ - 1) + outer) * per_batch;
      for (; bag < beyond && bags.bin(bag) < next_batch; ++bag) {
        const int64_t bin = bags.bin(bag);
        if (bin >= uncleared.begin) [[unlikely]] {
          const int64_t end = least(bin + cleared_at_once, uncleared.end);
          clear({std::exchange(uncleared.begin, end), end}, outer, component);
        }
        const Range all = bags[bag];
        const Target target{(first_slice + bin) * width_ + component, component, components};
        if (all.size() < 2 * piece_) {
          if (all.begin + bin >= share.begin) reduce_bag(worker, table, all, target);
          continue;
        }
        for (int64_t first = all.begin; first + piece_ <= all.end; first += piece_) {
          if (!share.contains(first + bin)) continue;
          const int64_t place = (pass * lookups_ + first) / piece_;
          const Range piece{first, first + 2 * piece_ > all.end ? all.end : first + piece_};
          LongTotals long_totals{pieces.totals.view().from(place * pitch_), 0};
          reduce_chains(worker, table, piece, target, long_totals);
          pieces.list[place] = {target, long_totals.count, piece.end == all.end};
        }
      }
    }
    clear(uncleared, outer, component);
  }

  int64_t first_bag_from(int64_t place) const {
    return bags_.first_where([&](int64_t i) { return bags_[i].begin + bags_.bin(i) >= place; });
  }

  int64_t first_bin_from(int64_t place) const {
    const int64_t bag = first_bag_from(place);
    const int64_t lookups_before = bag < bags_.count ? bags_[bag].begin : lookups_;
    return least(greatest(place - lookups_before, bag > 0 ? bags_.bin(bag - 1) + 1 : 0), bins_);
  }

  __attribute__((noinline)) void clear(Range bins, int64_t outer, int64_t component) const {
    const int64_t per_batch = geometry_.bags, components = least(components_, width_ - component);
    for (int64_t bin = bins.begin, run = 1; bin < bins.end; bin += run) {
      const int64_t batch = bin / per_batch;
      if (stripes_ == 1)
        run = (outers_ == 1 ? bins.end : least(bins.end, (batch + 1) * per_batch)) - bin;
      const int64_t slice = (batch * (outers_ - 1) + outer) * per_batch + bin;
      write_nothing({slice * width_ + component, component, run * components});
    }
  }

  TORCH_OPS_INLINE void reduce_bag(Worker& worker, const Table& table, Range lookups,
                                   Target target) const {
    if (lookups.size() > kShortChain) {
      LongTotals long_totals{worker.of_bag.view(), 0};
      reduce_chains(worker, table, lookups, target, long_totals);
      return write(target, long_totals);
    }
    const Chain chain = worker.chains.read(lookups);
    if (chain.count == 0) return write_nothing(target);
    if constexpr (!kTracks) {
      if (is_narrow_) return reduce_in_register(table, chain, target);
    }
    const auto totals = worker.of_chain.view();
    reduce_chain<Reduction, Stored>(reduction_, weigh_, table, target.component, chain,
                                    target.components, totals);
    write_values(target, totals, chain.count);
    if constexpr (kTracks) {
      int64_t* const winners = winners_ + target.address;
      for (int64_t i = 0; i < target.components; i += kLanes<int64_t>) {
        prefetch(winners + i, kStreamAhead);
        store_first(winners + i, widened(totals.template get<kLanes<int64_t>>(i), chain).second,
                    least(target.components - i, kLanes<int64_t>));
      }
    }
  }

  TORCH_OPS_INLINE void reduce_in_register(const Table& table, const Chain& chain,
                                           Target target) const {
    with_narrow_lanes<Number, Stored>(width_, [&](auto lanes) TORCH_OPS_LAMBDA_INLINE {
      const auto total = reduce_narrow<lanes>(reduction_, weigh_, table, 0, chain);
      const auto divisor = splat<Vec<Number, lanes>>(static_cast<Number>(chain.count));
      store_first_as(result_ + target.address, reduction_.finish(total, divisor), width_);
    });
  }

  void reduce_chains(Worker& worker, const Table& table, Range lookups, Target target,
                     LongTotals& all) const {
    constexpr int N = kLanes<Long>;
    const auto totals = worker.of_chain.view();
    for (int64_t first = lookups.begin; first < lookups.end; first += kShortChain) {
      const Chain chain = worker.chains.read({first, least(first + kShortChain, lookups.end)});
      if (chain.count == 0) continue;
      reduce_chain<Reduction, Stored>(reduction_, weigh_, table, target.component, chain,
                                      target.components, totals);
      for (int64_t i = 0; i < target.components; i += N) {
        const auto later = widened(totals.template get<N>(i), chain);
        all.totals.set(
            i, all.count == 0 ? later : reduction_.merge(all.totals.template get<N>(i), later));
      }
      all.count += chain.count;
    }
  }

  // Converts a chain's total to Long, and a winner's number in the chain to its position. Unused
  // lanes hold numbers from an earlier chain, which are still safe to look up.
  template <class Total>
  TORCH_OPS_INLINE static auto widened(Total total, const Chain& chain) {
    if constexpr (kTracks) {
      Vec<int64_t> positions{};
      TORCH_OPS_UNROLL for (int lane = 0; lane < kLanes<Long>; ++lane) {
        positions[lane] = chain.positions[total.second[lane]];
      }
      return Pair<Vec<Long>, Vec<int64_t>>{convert<Long>(total.first), positions};
    } else {
      return map_parts([](auto part) TORCH_OPS_LAMBDA_INLINE { return convert<Long>(part); },
                       total);
    }
  }

  // A bag's pieces are stored in order, with no other bag's between them.
  void merge_pieces(const Pieces& pieces) const {
    LongTotals all{};
    for (int64_t place = 0; place < pieces.count; ++place) {
      const auto [target, count, is_last] = pieces.list[place];
      const auto later = pieces.totals.view().from(place * pitch_);
      if (all.count == 0) {
        all.totals = later;
      } else if (count > 0) {
        merge_totals(reduction_, all.totals, later, target.components);
      }
      all.count += count;
      if (is_last) write(target, std::exchange(all, {}));
    }
  }

  void write(Target target, const LongTotals& all) const {
    if (all.count == 0) return write_nothing(target);
    write_values(target, all.totals, all.count);
    if constexpr (kTracks)
      std::memcpy(winners_ + target.address, all.totals.seconds,
                  target.components * sizeof(int64_t));
  }

  void write_nothing(Target target) const {
    if (geometry_.starts_from_result) return;
    std::memset(result_ + target.address, 0, target.components * sizeof(Stored));
    if constexpr (kTracks)
      std::memset(winners_ + target.address, -1, target.components * sizeof(int64_t));
  }

  template <class Any>
  TORCH_OPS_INLINE void write_values(Target target, Totals<Reduction, Any> totals,
                                     int64_t count) const {
    write_run(reduction_, totals, target.components, count, result_ + target.address,
              geometry_.starts_from_result);
  }

  Reduction reduction_;
  Weights weigh_;
  const GatherGeometry& geometry_;
  Padded<Stored, kLanes<Number>> params_;
  const void* indices_;
  Bags bags_;
  Stored* result_;
  int64_t* winners_;
  int64_t outers_, width_;
  int64_t components_, stripes_;  // in a stripe, and in a slice
  int64_t pitch_;                 // of totals
  int64_t lookups_;               // in all batch entries
  int64_t bins_;                  // likewise
  int64_t piece_;
  bool is_narrow_ = uses(Strategy::narrow_bags,
                         !kTracks && width_ <= kLanes<Number> && !geometry_.starts_from_result);
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
