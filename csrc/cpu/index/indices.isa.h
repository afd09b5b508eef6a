// Reading indices. It is the only part of gather that depends on their type.
#pragma once

#include "core/gather_geometry.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Writes the address of each lookup's slice, or kNowhere. Returns whether they all have one.
bool locate_lookups(const IndexRule& rule, const void* indices, Range lookups, int64_t* addresses);

// Indices, and the order in which to read them.
struct Listing {
  const void* indices = nullptr;
  const int64_t* order = nullptr;  // the numbers of the lookups, unless they are read as they lie
  // Whether a number is only the lower half of its word. Without `indices`, the upper is its index.
  bool is_packed = false;
  // A winner is labelled by its number modulo this. If it is 0, by the position that it names.
  int64_t period = 0;

  TORCH_OPS_INLINE int64_t number(int64_t lookup) const {
    return order == nullptr ? lookup : is_packed ? order[lookup] & UINT32_MAX : order[lookup];
  }

  TORCH_OPS_INLINE Listing of(const void* others) const { return {others, order, is_packed}; }

  // As locate_lookups(). With an order, a lookup has one coordinate and one column.
  bool locate(const IndexRule& rule, Range lookups, int64_t* addresses) const;
  void label(const IndexRule& rule, Range lookups, int64_t* labels) const;
};

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
