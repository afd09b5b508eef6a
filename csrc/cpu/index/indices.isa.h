// Reading indices. It is the only part of gather that depends on their type.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Writes the address of each lookup's slice, or kNowhere. Returns whether they all have one.
bool locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses);

// Indices, and the order in which to read them.
struct Listing {
  const void* indices = nullptr;
  const int64_t* order = nullptr;  // of all `count`, unless they are read as they lie
  int64_t count = 0;
  // A winner is labelled by its number modulo this. If it is 0, by the position that it names.
  int64_t period = 0;

  // Among the indices. An order that was made while they changed may hold anything.
  TORCH_OPS_INLINE int64_t number(int64_t lookup) const {
    if (order == nullptr) return lookup;
    return static_cast<uint64_t>(order[lookup]) < static_cast<uint64_t>(count) ? order[lookup] : 0;
  }

  TORCH_OPS_INLINE Listing of(const void* others) const { return {others, order, count, period}; }

  // As locate_lookups(). With an order, a lookup has one coordinate and one column.
  bool locate(const IndexRule& rule, Range lookups, int64_t* addresses) const;
  void label(const IndexRule& rule, Range lookups, int64_t* labels) const;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
