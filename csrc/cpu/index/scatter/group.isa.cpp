#include "cpu/index/scatter/group.isa.h"

#include "cpu/index/indices.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Calls visit(i, entry) for the lookups, counted from the first, that are not in batch entry 0.
template <class Visit>
void for_each_in_later_entry(const GatherGeometry& geometry, Range lookups, const Visit& visit) {
  const int64_t count = geometry.lookups;
  for (int64_t i = greatest(lookups.begin, count), entry = i / count; i < lookups.end; ++entry) {
    for (const int64_t end = least((entry + 1) * count, lookups.end); i < end; ++i)
      visit(i - lookups.begin, entry);
  }
}

}  // namespace

void find_bins(const GatherGeometry& geometry, const void* indices, Range lookups, int64_t* bins) {
  locate_lookups(geometry.index.in_bins(), indices, lookups, bins);
  for_each_in_later_entry(geometry, lookups,
                          [bins, size = geometry.index.bins()](int64_t i, int64_t entry) {
                            bins[i] += bins[i] >= 0 ? entry * size : 0;
                          });
}

void sift(Sieve& sieve, int64_t count, const int64_t* bins, const int64_t* members) {
  const auto first = static_cast<uint64_t>(sieve.bins.begin),
             size = static_cast<uint64_t>(sieve.bins.size());
  Sieve own = sieve;
  int64_t i = 0;
#ifdef __AVX512F__
  using V = Vec<uint64_t>;
  static_assert(kWidth<V> <= Sieve::kSpill);
  const auto less = [](V v, uint64_t limit) TORCH_OPS_LAMBDA_INLINE {
    return _mm512_cmplt_epu64_mask(reinterpret<__m512i>(v), _mm512_set1_epi64(limit));
  };
  for (; i + kWidth<V> <= count; i += kWidth<V>) {
    const V bin = load<V>(bins + i);
    const __mmask8 keeps = less(bin - first, size);
    const auto keys = reinterpret<__m256i>(convert<uint32_t>(bin - first));
    store(own.keys + own.kept, _mm256_maskz_compress_epi32(keeps, keys));
    store(own.members + own.kept,
          _mm512_maskz_compress_epi64(keeps, _mm512_loadu_si512(members + i)));
    own.kept += __builtin_popcount(keeps);
    own.below += __builtin_popcount(less(bin, first));
  }
#endif
  _Pragma("GCC unroll 4") for (; i < count; ++i) {
    const auto bin = static_cast<uint64_t>(bins[i]);
    own.keys[own.kept] = static_cast<uint32_t>(bin - first);
    own.members[own.kept] = members[i];
    own.kept += bin - first < size ? 1 : 0;
    own.below += bin < first ? 1 : 0;
  }
  sieve = own;
}

Groups group_lookups(const GatherGeometry& geometry, const void* indices,
                     const int64_t* bag_offsets, int64_t* room) {
  using V = Vec<int64_t>;
  const GivenBags bags(geometry, bag_offsets);
  const auto read = [&](Range lookups, int64_t* bins, int64_t* members) {
    find_bins(geometry, indices, lookups, bins);
    if (bag_offsets != nullptr ||
        (members != nullptr && geometry.bags != GatherGeometry::kNoBags)) {
      int64_t unwanted[Groups::kMostRead];
      int64_t* const found = members != nullptr ? members : unwanted;
      bags.find(lookups, found);
      for (int64_t i = 0; i < lookups.size(); ++i) bins[i] |= found[i] >> 63;
    } else if (members != nullptr) {
      for (int64_t i = 0; i < lookups.size(); i += kWidth<V>)
        store(members + i, lane_numbers<V>() + (lookups.begin + i));
    }
    if (members == nullptr) return;
    for_each_in_later_entry(geometry, lookups,
                            [members, size = geometry.slices()](int64_t i, int64_t entry) {
                              members[i] -= entry * size;
                            });
  };
  const int64_t batch = geometry.batch.count();
  return {batch * geometry.lookups, batch * geometry.index.bins(), reader_of(read), room};
}

void group(const GatherGeometry& geometry, const void* indices, int64_t* order, int64_t* offsets) {
  const int64_t bins = geometry.index.bins(), lookups = geometry.lookups;
  for (int64_t entry = 0; entry < geometry.batch.count(); ++entry) {
    const void* own = nullptr;
    with_index_type(geometry.index.type, [&]<class Index>(Index) {
      own = static_cast<const Index*>(indices) + entry * lookups;
    });
    const Groups groups =
        group_lookups({.index = geometry.index, .lookups = lookups}, own, nullptr, order);
    std::memset(order + groups.member_count, 0, (lookups - groups.member_count) * sizeof *order);
    parallel_for(bins + 1, 1, [=, bags = groups.bags](Range some) {
      int64_t bag = bags.first_where([&](int64_t i) { return bags.bin(i) >= some.begin; });
      for (int64_t bin = some.begin; bin < some.end; ++bin) {
        offsets[bin] = bags.begins[bag];  // the last bag's end follows its start
        bag += bag < bags.count && bags.bin(bag) == bin ? 1 : 0;
      }
    });
    order += lookups;
    offsets += bins + 1;
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
