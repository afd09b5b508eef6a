// The first step of a reduction: listing together the lookups that go to one place.
#pragma once

#include "cuda/index/bags/labelled.h"

namespace torch_ops::cuda {

// These alone read the indices and the bag offsets, so another thread that changes them cannot
// confuse later steps. There must be a lookup.

// For a scatter. Lookups that miss follow as padding, a whole aligned span at least. A run's order
// is the same on every call, and with `keeps_order` it is that of the indices. Lookups that are in
// order already are not sorted.
template <class Index>
void sort_lookups(const Extents& extents, const IndexRule& rule, const void* indices,
                  const int64_t* bag_offsets, bool keeps_order,
                  const LabelledLookups<Index>& sorted);

// For bags, which are in order already. A lookup that is to be skipped has the origin kNowhere.
template <class Index>
void list_bags(const Extents& extents, const IndexRule& rule, const void* indices,
               const int64_t* bag_offsets, const LabelledLookups<Index>& listed);

}  // namespace torch_ops::cuda
