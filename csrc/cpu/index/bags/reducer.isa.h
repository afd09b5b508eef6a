// Reduces bags of slices, for gather_reduce, and for scatters and edges once they have been
// grouped. A bag is read in chains of at most kShortChain lookups. columns.isa.h reduces each, a
// few vectors of the slices' components at a time, and this merges the chains' totals in order. A
// long bag is cut into *pieces* of many chains, which are merged at the end, so that one bag can
// use every thread. No cut depends on the number of threads, so neither does a result.
#pragma once

#include <initializer_list>

#include "core/strategy.h"
#include "cpu/index/bags/bags.h"
#include "cpu/index/bags/columns.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Reduction, class Stored, class Weights = Unweighted>
class BagReducer {
  using Number = typename Reduction::Number;
  static constexpr bool kTracks = Reduction::kTracksOffsets;
  // Between chains, a sum needs the precision, and a winner needs lanes of 64 bits.
  using Long =
      std::conditional_t<(Reduction::kDrifts || kTracks) && sizeof(Number) == 4, double, Number>;
  static_assert(!kTracks || !std::is_integral_v<Number> || sizeof(Number) == 8);

  static constexpr bool kCanSweep = !Totals<Reduction>::kHasSeconds;

  static constexpr int64_t kMaxComponents = 2048;
  static constexpr int64_t kMostPieces = 64, kSharesPerThread = 8, kBagsAhead = 4;
  static constexpr int64_t kClearedBytes = 128 << 10;  // which stay in L2

 public:
  BagReducer(const Reduction& reduction, const GatherGeometry& geometry, const Stored* params,
             const Listing& listing, const Bags& bags, Stored* result, int64_t* winners,
             const Weights& weights = kUnweighted)
      : reduction_(reduction),
        weights_(weights),
        geometry_(geometry),
        params_(params, span_of(geometry)),
        listing_(listing),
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

  // A *pass* is one outer position and one stripe of components, through all the bags. Its cost is
  // the lookups to read plus the bins to write. Threads take shares of that as they come free,
  // since some lookups miss the cache and others do not.
  void run() const {
    const int64_t passes = outers_ * stripes_, pass_cost = lookups_ + bins_,
                  cost = passes * pass_cost;
    const Pieces pieces(lookups_ < 2 * piece_ ? 0 : passes * lookups_ / piece_, pitch_);
    const int64_t threads = thread_count();
    const int64_t step = threads == 1 ? cost
                                      : greatest(cost / (kSharesPerThread * threads),
                                                 kElementsPerThread / (components_ + 4) + 1);
    int64_t next = 0;
    parallel_for(cost, components_ + 4, [&](Range) {
      Worker worker(*this);
      for (int64_t first; (first = __atomic_fetch_add(&next, step, __ATOMIC_RELAXED)) < cost;) {
        const Range share{first, least(first + step, cost)};
        for (int64_t pass = share.begin / pass_cost; pass * pass_cost < share.end; ++pass)
          run_pass(worker, pass, share.shifted(-pass * pass_cost), pieces);
      }
    });
    merge_pieces(pieces);
  }

 private:
  using Reader = Columns<Reduction, Stored, Weights>;
  using Lookups = typename Reader::Lookups;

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
    int64_t components;
  };

  // The totals of several chains. A winner is kept as its label.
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
        : chains(reducer.geometry_.index, reducer.listing_, reducer.weights_, reducer.lookups_,
                 kTracks),
          of_chain(reducer.pitch_, kZeroed),
          of_bag(reducer.pitch_, kZeroed) {}

    Chains<Weights> chains;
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
      const int64_t table = geometry_.batch.address(batch) + geometry_.outer.address(outer);
      const Reader reader{
          reduction_, weights_, params_.view().from(table), {component, component + components}};
      const int64_t start = (batch * (outers_ - 1) + outer) * per_batch * width_ + component;
      for (; bag < beyond && bags.bin(bag) < next_batch; ++bag) {
        const int64_t bin = bags.bin(bag);
        if (bin >= uncleared.begin) [[unlikely]] {
          const int64_t end = least(bin + cleared_at_once, uncleared.end);
          clear({std::exchange(uncleared.begin, end), end}, outer, component);
        }
        if (geometry_.starts_from_result && bag + kBagsAhead < beyond) [[unlikely]] {
          const int64_t later = start + bags.bin(bag + kBagsAhead) * width_;
          for (int64_t i = 0; i < components; i += kCacheLine / sizeof(Stored))
            prefetch(result_, (later + i) * int64_t{sizeof(Stored)});
        }
        const Range all = bags[bag];
        const Target target{start + bin * width_, components};
        if (all.size() < 2 * piece_) {
          if (all.begin + bin < share.begin) continue;
          if (writes_directly_ && all.size() <= kShortChain) {
            bag =
                sweep(worker, reader, {bag, beyond}, least(next_batch, uncleared.begin), start) - 1;
          } else {
            reduce_bag(worker, reader, all, target);
          }
          continue;
        }
        for (int64_t first = all.begin; first + piece_ <= all.end; first += piece_) {
          if (!share.contains(first + bin)) continue;
          const int64_t place = (pass * lookups_ + first) / piece_;
          const Range piece{first, first + 2 * piece_ > all.end ? all.end : first + piece_};
          LongTotals long_totals{pieces.totals.view().from(place * pitch_), 0};
          reduce_chains(worker, reader, piece, target, long_totals);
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
      write_nothing({slice * width_ + component, run * components});
    }
  }

  // The usual case: bags of one chain go from registers straight to the result, in which bin 0 is
  // at `start`. Returns the first bag that is longer, or whose bin is not below `end_bin`.
  __attribute__((noinline)) int64_t sweep(Worker& worker, const Reader reader, Range some,
                                          int64_t end_bin, int64_t start) const {
    const Bags bags = bags_;
    const int64_t width = width_;
    Stored* const first_result = result_ + start;
    int64_t bag = some.begin;
    if constexpr (kCanSweep) {
      reader.with_shape([&](auto shape) TORCH_OPS_LAMBDA_INLINE {
        for (; bag < some.end; ++bag) {
          const Range lookups = bags[bag];
          if (lookups.size() > kShortChain || bags.bin(bag) >= end_bin) [[unlikely]]
            break;
          const Lookups chain = worker.chains.read(lookups);
          Stored* const result = first_result + bags.bin(bag) * width;
          // A sum of nothing is 0 anyway, and a branch that is saved cannot be mispredicted.
          if ((Reduction::kSelects || Reduction::kDivides) && chain.count == 0) {
            write_nothing({result - result_, reader.components.size()});
            continue;
          }
          reader.reduce(shape, chain,
                        [&]<class V>(int64_t i, V total, int64_t lanes) TORCH_OPS_LAMBDA_INLINE {
                          prefetch(result + i, kStreamAhead);
                          const V divisor = splat<V>(static_cast<Number>(chain.count));
                          store_first_as(result + i, reader.reduction.finish(total, divisor),
                                         lanes);
                        });
        }
      });
    }
    return bag;
  }

  __attribute__((noinline)) static void reduce_chain(const Reader& reader, const Lookups& chain,
                                                     Totals<Reduction> totals) {
    reader.with_shape([&](auto shape) TORCH_OPS_LAMBDA_INLINE {
      reader.reduce(shape, chain, [&](int64_t i, auto total, int64_t) TORCH_OPS_LAMBDA_INLINE {
        totals.set(i, total);
      });
    });
  }

  TORCH_OPS_INLINE void reduce_bag(Worker& worker, const Reader& reader, Range lookups,
                                   Target target) const {
    if (lookups.size() > kShortChain) {
      LongTotals long_totals{worker.of_bag.view(), 0};
      reduce_chains(worker, reader, lookups, target, long_totals);
      return write(target, long_totals);
    }
    const Lookups chain = worker.chains.read(lookups);
    if (chain.count == 0) return write_nothing(target);
    const auto totals = worker.of_chain.view();
    reduce_chain(reader, chain, totals);
    write_values(target, totals, chain.count);
    if constexpr (kTracks) {
      if (winners_ == nullptr) return;
      int64_t* const winners = winners_ + target.address;
      for (int64_t i = 0; i < target.components; i += kLanes<int64_t>) {
        prefetch(winners + i, kStreamAhead);
        store_first(winners + i, widened(totals.template get<kLanes<int64_t>>(i), chain).second,
                    least(target.components - i, kLanes<int64_t>));
      }
    }
  }

  void reduce_chains(Worker& worker, const Reader& reader, Range lookups, Target target,
                     LongTotals& all) const {
    constexpr int N = kLanes<Long>;
    const auto totals = worker.of_chain.view();
    for (int64_t first = lookups.begin; first < lookups.end; first += kShortChain) {
      const Lookups chain = worker.chains.read({first, least(first + kShortChain, lookups.end)});
      if (chain.count == 0) continue;
      reduce_chain(reader, chain, totals);
      for (int64_t i = 0; i < target.components; i += N) {
        const auto later = widened(totals.template get<N>(i), chain);
        all.totals.set(
            i, all.count == 0 ? later : reduction_.merge(all.totals.template get<N>(i), later));
      }
      all.count += chain.count;
    }
  }

  // Converts a chain's total to Long, and a winner's number in the chain to its label. Unused
  // lanes hold numbers from an earlier chain, which are still safe to look up.
  template <class Total>
  TORCH_OPS_INLINE static auto widened(Total total, const Lookups& chain) {
    if constexpr (kTracks) {
      Vec<int64_t> labels{};
      TORCH_OPS_UNROLL for (int lane = 0; lane < kLanes<Long>; ++lane) {
        labels[lane] = chain.labels[total.second[lane]];
      }
      return Pair<Vec<Long>, Vec<int64_t>>{convert<Long>(total.first), labels};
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
    if (kTracks && winners_ != nullptr)
      std::memcpy(winners_ + target.address, all.totals.seconds,
                  target.components * sizeof(int64_t));
  }

  void write_nothing(Target target) const {
    if (geometry_.starts_from_result) return;
    std::memset(result_ + target.address, 0, target.components * sizeof(Stored));
    if (kTracks && winners_ != nullptr)
      std::memset(winners_ + target.address, -1, target.components * sizeof(int64_t));
  }

  template <class Any>
  TORCH_OPS_INLINE void write_values(Target target, Totals<Reduction, Any> totals,
                                     int64_t count) const {
    write_run(reduction_, totals, target.components, count, result_ + target.address,
              geometry_.starts_from_result);
  }

  Reduction reduction_;
  const Weights& weights_;
  const GatherGeometry& geometry_;
  typename Reader::Tables params_;
  Listing listing_;
  Bags bags_;
  Stored* result_;
  int64_t* winners_;
  int64_t outers_, width_;
  int64_t components_, stripes_;  // in a stripe, and in a slice
  int64_t pitch_;                 // of totals
  int64_t lookups_;               // in all batch entries
  int64_t bins_;                  // likewise
  int64_t piece_;
  bool writes_directly_ = uses(Strategy::swept_bags, kCanSweep && !geometry_.starts_from_result);
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
