#pragma once

#include "cpu/index/scatter/groups.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// As locate_lookups(), but gives bins, which are numbered through all the batch entries.
void find_bins(const GatherGeometry& geometry, const void* indices, Range lookups, int64_t* bins);

// Appends to the sieve those of `count` lookups that it keeps. It never keeps a negative bin.
void sift(Sieve& sieve, int64_t count, const int64_t* bins, const int64_t* members);

// read(lookups, bins, members) writes the bins of up to Groups::kMostRead lookups, and their
// members unless that is null. A negative bin is nowhere.
template <class Read>
Groups::Reader reader_of(const Read& read) {
  const auto call = [](const void* erased, auto... arguments) {
    (*static_cast<const Read*>(erased))(arguments...);
  };
  return {&read, call, sift};
}

// A scatter's. A member is a slice of its own table of the updates: its lookup's, or its bag's.
Groups group_lookups(const GatherGeometry& geometry, const void* indices,
                     const int64_t* bag_offsets = nullptr, int64_t* room = nullptr);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
