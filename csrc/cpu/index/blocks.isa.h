// Turns a gather's indices into addresses, a block at a time.
#pragma once

#include "cpu/index/indices.isa.h"
#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Some neighbouring slices of the result. Addresses are in bytes.
struct Block {
  static constexpr int64_t kMost = 2048;
  static constexpr int64_t kReadableBeyond = 48;  // addresses, for prefetching

  const char* params;
  const int64_t* addresses;
  int64_t count;
  char* result;
  int64_t first_table, first_lookup;  // the first slice's table, by address, and its lookup there
};

class BlockWalk {
 public:
  BlockWalk(const GatherGeometry& geometry, int64_t element_bytes, const void* params,
            const void* indices, void* result)
      : geometry_(geometry),
        rule_(geometry.index),
        element_bytes_(element_bytes),
        params_(static_cast<const char*>(params)),
        indices_(indices),
        result_(static_cast<char*>(result)) {
    for (int axis = 0; axis < rule_.axes.rank; ++axis) rule_.axes.strides[axis] *= element_bytes;
    rule_.column_stride *= element_bytes;
  }

  // Calls move(block) on blocks of at most `most` that cover `slices`. Returns whether every index
  // was in range.
  template <class Move>
  bool run(Range slices, int64_t most, const Move& move) {
    const int64_t lookups = geometry_.lookups,
                  slice_bytes = geometry_.slice.count() * element_bytes_;
    Place place{slices.begin / lookups / geometry_.outer.count(),
                slices.begin / lookups % geometry_.outer.count(), slices.begin % lookups};
    for (int64_t slice = slices.begin; slice < slices.end;) {
      const int64_t count = least(slices.end - slice, most);
      Block block =
          lookups < kFewLookups ? across_tables(place, count) : within_table(place, count);
      block.result = result_ + slice * slice_bytes;
      move(block);
      slice += block.count;
    }
    return in_range_;
  }

 private:
  static constexpr int64_t kFewLookups = 64;

  struct Place {
    int64_t batch, outer, lookup;
  };

  TORCH_OPS_INLINE int64_t table_at(Place place) const {
    return (geometry_.batch.address(place.batch) + geometry_.outer.address(place.outer)) *
           element_bytes_;
  }

  TORCH_OPS_INLINE static void next_table(Place& place, int64_t outers) {
    place.lookup = 0;
    if (++place.outer < outers) return;
    place.outer = 0;
    ++place.batch;
  }

  // Tables that share their indices share this work.
  void locate(Range lookups) {
    if (lookups == located_) return;
    located_ = lookups;
    in_range_ &= locate_lookups(rule_, indices_, lookups, found_);
    std::memset(found_ + lookups.size(), 0, Block::kReadableBeyond * sizeof(int64_t));
  }

  // These two move `place` past their block.
  Block within_table(Place& place, int64_t most) {
    const int64_t lookups = geometry_.lookups, count = least(lookups - place.lookup, most);
    locate(Range{0, count}.shifted(place.batch * lookups + place.lookup));
    const Block block{params_ + table_at(place), found_, count, nullptr, 0, place.lookup};
    place.lookup += count;
    if (place.lookup == lookups) next_table(place, geometry_.outer.count());
    return block;
  }

  Block across_tables(Place& start, int64_t count) {
    const int64_t lookups = geometry_.lookups, outers = geometry_.outer.count();
    const int64_t last_table = (start.lookup + count - 1) / lookups;
    const int64_t entries = (start.outer + last_table) / outers + 1;
    locate(Range{0, entries * lookups}.shifted(start.batch * lookups));
    const Block block{params_, addresses_, count, nullptr, table_at(start), start.lookup};

    Place place = start;
    for (int64_t done = 0; done < count;) {
      const int64_t table = table_at(place), some = least(lookups - place.lookup, count - done);
      const int64_t* found = found_ + (place.batch - start.batch) * lookups + place.lookup;
      static_assert(IndexRule::kNowhere == -1);
      for (int64_t i = 0; i < some; ++i) addresses_[done + i] = (found[i] + table) | found[i] >> 63;
      done += some;
      place.lookup += some;
      if (place.lookup == lookups) next_table(place, outers);
    }
    std::memset(addresses_ + count, 0, Block::kReadableBeyond * sizeof(int64_t));
    start = place;
    return block;
  }

  const GatherGeometry& geometry_;
  IndexRule rule_;
  int64_t element_bytes_;
  const char* params_;
  const void* indices_;
  char* result_;
  Range located_;
  bool in_range_ = true;
  int64_t found_[Block::kMost + 2 * kFewLookups + Block::kReadableBeyond];
  int64_t addresses_[Block::kMost + Block::kReadableBeyond];
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
