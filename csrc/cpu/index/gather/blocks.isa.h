// Turns a gather's indices into addresses, a block at a time.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Some neighbouring slices of a gather's result, or of a scatter's updates.
struct Block {
  static constexpr int64_t kMost = 2048;
  static constexpr int64_t kReadableBeyond = 128;  // addresses, which are kNowhere

  int64_t first_slice, count;
  int64_t base;              // of the addresses
  const int64_t* addresses;  // in the tables, or kNowhere
  int64_t first_lookup;      // in its table
};

class BlockWalk {
 public:
  // Addresses count units, of which an element has `element_size`.
  BlockWalk(const GatherGeometry& geometry, int64_t element_size, const void* indices)
      : geometry_(geometry),
        rule_(geometry.index),
        element_size_(element_size),
        outers_(geometry.outer.count()),
        indices_(indices) {
    for (int axis = 0; axis < rule_.axes.rank; ++axis) rule_.axes.strides[axis] *= element_size;
    rule_.column_stride *= element_size;
  }

  // Calls move(block) on blocks of at most `most` that cover `slices`, for as long as it returns
  // true.
  template <class Move>
  TORCH_OPS_INLINE bool run(Range slices, int64_t most, const Move& move) {
    if (slices.size() == 0) return true;
    const int64_t lookups = geometry_.lookups;
    Place place{slices.begin / lookups / outers_, slices.begin / lookups % outers_,
                slices.begin % lookups};
    for (int64_t slice = slices.begin; slice < slices.end;) {
      const int64_t count = least(slices.end - slice, most);
      Block block =
          lookups < kFewLookups ? across_tables(place, count) : within_table(place, count);
      block.first_slice = slice;
      if (!move(block)) return false;
      slice += block.count;
    }
    return true;
  }

  bool all_were_in_range() const { return in_range_; }

 private:
  static constexpr int64_t kFewLookups = 64;

  struct Place {
    int64_t batch, outer, lookup;
  };

  TORCH_OPS_INLINE int64_t table_at(Place place) const {
    return (geometry_.batch.address(place.batch) + geometry_.outer.address(place.outer)) *
           element_size_;
  }

  // By some tables, but not beyond the first of the next batch entry.
  TORCH_OPS_INLINE void move_on(Place& place, int64_t tables) const {
    (outers_ == 1 ? place.batch : place.outer) += tables;
    if (place.outer < outers_) return;
    place.outer = 0;
    ++place.batch;
  }

  TORCH_OPS_INLINE static void end_list(int64_t* end) {
    TORCH_OPS_UNROLL for (int64_t i = 0; i < Block::kReadableBeyond; i += kLanes<int64_t>) {
      store(end + i, splat<Vec<int64_t>>(IndexRule::kNowhere));
    }
  }

  // Tables that share their indices share this work.
  void locate(Range lookups) {
    if (lookups == located_) return;
    located_ = lookups;
    in_range_ &= locate_lookups(rule_, indices_, lookups, found_);
    end_list(found_ + lookups.size());
  }

  // These two move `place` past their block.
  Block within_table(Place& place, int64_t most) {
    const int64_t lookups = geometry_.lookups, count = least(lookups - place.lookup, most);
    locate(Range{0, count}.shifted(place.batch * lookups + place.lookup));
    const Block block{0, count, table_at(place), found_, place.lookup};
    place.lookup += count;
    if (place.lookup < lookups) return block;
    place.lookup = 0;
    move_on(place, 1);
    return block;
  }

  __attribute__((noinline)) Block across_tables(Place& start, int64_t count) {
    const int64_t lookups = geometry_.lookups;
    const int64_t last_table = (start.lookup + count - 1) / lookups;
    const int64_t entries = (start.outer + last_table) / outers_ + 1;
    locate(Range{0, entries * lookups}.shifted(start.batch * lookups));
    const Block block{0, count, 0, addresses_, start.lookup};

    const auto [spaced, stride] = (outers_ > 1 ? geometry_.outer : geometry_.batch).innermost();
    const int64_t step = stride * element_size_;
    const int64_t fresh = outers_ > 1 ? 0 : lookups;
    Place place = start;
    for (int64_t *to = addresses_, *const end = to + count; to < end;) {
      const int64_t position = outers_ > 1 ? place.outer : place.batch;
      const int64_t tables = spaced - (position < spaced ? position : position % spaced);
      const int64_t* const stop = to + least(tables * lookups - place.lookup, end - to);
      const int64_t* found = found_ + (place.batch - start.batch) * lookups;
      int64_t table = table_at(place), lookup = place.lookup, passed = 0;
      static_assert(IndexRule::kNowhere == -1);
      for (; to < stop; ++to) {
        *to = (found[lookup] + table) | found[lookup] >> 63;
        if (++lookup < lookups) continue;
        lookup = 0;
        found += fresh;
        table += step;
        ++passed;
      }
      place.lookup = lookup;
      move_on(place, passed);
    }
    end_list(addresses_ + count);
    start = place;
    return block;
  }

  const GatherGeometry& geometry_;
  IndexRule rule_;
  int64_t element_size_, outers_;
  const void* indices_;
  Range located_;
  bool in_range_ = true;
  int64_t found_[Block::kMost + 2 * kFewLookups + Block::kReadableBeyond];
  int64_t addresses_[Block::kMost + Block::kReadableBeyond];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
