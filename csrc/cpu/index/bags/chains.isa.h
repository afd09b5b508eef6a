// Reads the lookups of bags as *chains*: at most kShortChain lookups of one bag.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// *Weights* say what becomes of the slices on their way to the reducer. They have:
//
//   Entry                      what they need to know of one lookup
//   prepare(lookups, room)     which returns those, and may write them there. The room has kLead
//                              more, from which a column may prefetch.
//   column<V>(component)       a function of the vector of a slice that starts there, and its entry
//   kAreUniform                whether that is the same for every component
struct Unweighted {
  struct Entry {};
  static constexpr bool kAreUniform = true;

  static const Entry* prepare(Range, Entry* room) { return room; }

  template <class V>
  TORCH_OPS_INLINE static auto column(int64_t) {
    return [](V cells, Entry) TORCH_OPS_LAMBDA_INLINE { return cells; };
  }
};

inline constexpr Unweighted kUnweighted;

// How far ahead slices are prefetched, in lookups. A wide slice is read in several passes over its
// chain, so this must be longer than most bags.
inline constexpr int64_t kLead = 48;

// Only the lookups that name a slice.
template <class Entry>
struct Chain {
  int64_t count;
  const int64_t* addresses;  // with kLead more, of later lookups
  const Entry* entries;
  const int64_t* labels;  // what each is called if it wins
};

// It reads a block at a time, for chains that mostly follow one another.
template <class Weights>
class Chains {
  using Entry = typename Weights::Entry;

 public:
  Chains(const IndexRule& rule, const Listing& listing, const Weights& weights, int64_t lookups,
         bool has_labels)
      : rule_(rule),
        listing_(listing),
        weights_(weights),
        lookups_(lookups),
        has_labels_(has_labels) {}

  // It lasts until the next call.
  TORCH_OPS_INLINE Chain<Entry> read(Range lookups) {
    if (lookups.begin < block_.begin || lookups.end + kLead > block_.end) [[unlikely]]
      read_block(lookups.begin);
    Range own = lookups.shifted(-block_.begin);
    if (has_gaps_) own = {places_[own.begin], places_[own.end]};
    return {own.size(), addresses_ + own.begin, entries_ + own.begin, labels_ + own.begin};
  }

 private:
  static constexpr int64_t kBlock = 1024;

  __attribute__((noinline)) void read_block(int64_t first) {
    block_ = {first, first + kBlock};
    const Range real = block_.clipped(lookups_);
    has_gaps_ = !listing_.locate(rule_, real, addresses_);
    entries_ = weights_.prepare(real, room_);
    if (has_labels_) listing_.label(rule_, real, labels_);
    const int64_t count = has_gaps_ ? close_gaps(real.size()) : real.size();
    std::memset(addresses_ + count, 0, kLead * sizeof(int64_t));
  }

  int64_t close_gaps(int64_t size) {
    int16_t count = 0;
    for (int64_t i = 0; i < size; ++i) {
      const int64_t address = addresses_[i];
      places_[i] = count;
      addresses_[count] = address;
      room_[count] = entries_[i];
      if (has_labels_) labels_[count] = labels_[i];
      count += address != IndexRule::kNowhere ? 1 : 0;
    }
    entries_ = room_;
    return places_[size] = count;
  }

  const IndexRule& rule_;
  const Listing& listing_;
  const Weights& weights_;
  int64_t lookups_;
  bool has_labels_, has_gaps_ = false;
  Range block_;
  int64_t addresses_[kBlock + kLead];
  const Entry* entries_ = nullptr;
  Entry room_[kBlock + kLead] = {};
  int64_t labels_[kBlock + kShortChain];  // a vector's unused lanes may name any place in a chain
  int16_t places_[kBlock + 1];            // where each lookup is, once the gaps are closed
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
