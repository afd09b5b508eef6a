// The checks of indices and of bag offsets.
#include "cuda/index/asserter.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/divider.h"
#include "cuda/simd/intrinsics.h"

namespace torch_ops::cuda {
namespace {

// What becomes of a bad value: either the host learns of the first, or the kernel stops.
struct Verdict {
  int64_t* first_bad;  // null to stop
  Asserter asserter;
};

// Calls check(verdict), and returns as Kernels::check_indices does.
template <class Check>
int64_t with_verdict(std::string_view asserter, const Check& check) {
  Verdict verdict{nullptr, Asserter(asserter)};
  if (!asserter.empty()) {
    check(verdict);
    return -1;
  }
  const Scratch<int64_t> first_bad(1);
  verdict.first_bad = first_bad.get();
  fill_bytes(first_bad.get(), -1, sizeof(int64_t));
  check(verdict);
  return read_range_check(first_bad.get());
}

template <class Coordinate, class Index>
struct CheckIndices {
  IndexRule rule;
  Divider<Index> rank;
  const Coordinate* indices;
  Coordinate* copy;
  Verdict verdict;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    const Coordinate index = indices[item];
    if (copy != nullptr) copy[item] = index;
    Index lookup = item;
    const int64_t size = rule.axes.sizes[peel(lookup, rank)];
    if (rule.position(index, size) != IndexRule::kNowhere) return;
    if (verdict.first_bad != nullptr) return keep_least(verdict.first_bad, item);
    verdict.asserter.stop_at_index(rule, index, size);
  }
};

template <class Coordinate>
int64_t check_coordinates(const IndexRule& rule, int64_t count, const void* indices, void* copy,
                          std::string_view asserter) {
  return with_verdict(asserter, [&](const Verdict& verdict) {
    with_index(is_narrow(count), [&]<class Index>(Index) {
      launch(count, CheckIndices<Coordinate, Index>{rule, Divider<Index>(rule.axes.rank),
                                                    static_cast<const Coordinate*>(indices),
                                                    static_cast<Coordinate*>(copy), verdict});
    });
  });
}

struct CheckOffsets {
  OffsetRule rule;
  Divider<int64_t> length;
  const int64_t* bag_offsets;
  Verdict verdict;

  TORCH_OPS_DEVICE void operator()(int64_t item) const {
    int64_t list = item;
    const int64_t place = peel(list, length);
    if (rule.allows(bag_offsets + list * rule.length, place)) return;
    if (verdict.first_bad != nullptr) return keep_least(verdict.first_bad, item);
    verdict.asserter.stop("%s: offsets must rise from 0 to %lld, but offset number %lld is %lld\n",
                          rule.lookups, place, bag_offsets[item]);
  }
};

}  // namespace

int64_t check_indices(const IndexRule& rule, int64_t count, const void* indices, void* copy,
                      std::string_view asserter) {
  const auto check = rule.type == Element::int16   ? check_coordinates<int16_t>
                     : rule.type == Element::int32 ? check_coordinates<int32_t>
                                                   : check_coordinates<int64_t>;
  return check(rule, count, indices, copy, asserter);
}

int64_t check_offsets(const OffsetRule& rule, int64_t lists, const int64_t* bag_offsets,
                      std::string_view asserter) {
  return with_verdict(asserter, [&](const Verdict& verdict) {
    launch(lists * rule.length,
           CheckOffsets{rule, Divider<int64_t>(rule.length), bag_offsets, verdict});
  });
}

}  // namespace torch_ops::cuda
