#include "cpu/index/sparse_bins.h"

#include <algorithm>
#include <cstring>

#include "core/strategy.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu {
namespace {

int64_t coordinate(const IndexRule& rule, const void* indices, int64_t i) {
  if (rule.type == Element::int16) return static_cast<const int16_t*>(indices)[i];
  if (rule.type == Element::int32) return static_cast<const int32_t*>(indices)[i];
  return static_cast<const int64_t*>(indices)[i];
}

void fill(void* target, int value, int64_t bytes) {
  parallel_for(bytes, 1, [&](Range some) {
    std::memset(static_cast<std::byte*>(target) + some.begin, value, some.size());
  });
}

}  // namespace

bool SparseBins::are_worth_ranking(const GatherGeometry& geometry) {
  constexpr int64_t kSparse = 8, kCachedBins = 1 << 15;
  const int64_t bins = geometry.index.bins();
  return geometry.lookups > 0 && bins > geometry.lookups &&
         takes(Strategy::ranked,
               bins > kSparse * geometry.lookups && geometry.batch.count() * bins > kCachedBins);
}

SparseBins::SparseBins(const GatherGeometry& whole, const void* indices, int64_t element_bytes,
                       bool has_winners)
    : geometry(whole.dense_gather(whole.lookups, whole.lookups)),
      all_bins_(whole.index.bins()),
      columns_(whole.index.columns),
      element_bytes_(element_bytes),
      ranks_(whole.batch.count() * whole.lookups, IndexRule::kNowhere),
      bins_(ranks_) {
  announce(Strategy::ranked);
  const IndexRule rule = whole.index.in_bins();
  const int64_t lookups = whole.lookups;
  parallel_for(whole.batch.count(), lookups * bits_for(lookups), [&](Range entries) {
    std::vector<std::pair<int64_t, int64_t>> found;
    found.reserve(lookups);
    for (int64_t entry = entries.begin; entry < entries.end; ++entry) {
      found.clear();
      for (int64_t i = entry * lookups; i < (entry + 1) * lookups; ++i) {
        const int64_t bin = rule.locate(
            [&](int axis) { return coordinate(rule, indices, i * rule.axes.rank + axis); });
        if (bin != IndexRule::kNowhere) found.emplace_back(bin + i % columns_, i);
      }
      if (std::ssize(found) < lookups) __atomic_store_n(&are_in_range, false, __ATOMIC_RELAXED);
      std::ranges::sort(found);
      int64_t* const own = &bins_[entry * lookups];
      for (int64_t rank = -1; const auto& [bin, lookup] : found) {
        if (rank < 0 || own[rank] != bin) own[++rank] = bin;
        ranks_[lookup] = rank;
      }
    }
  });
  const int64_t elements = whole.tables() * lookups * whole.slice.count();
  values_.resize(ceil_div(elements * element_bytes, sizeof(int64_t)));
  winners_.resize(has_winners ? elements : 0);
  ranks = ranks_.data();
  bins = bins_.data();
  values = values_.data();
  if (has_winners) winners = winners_.data();
}

SparseBins::~SparseBins() = default;

void SparseBins::spread(void* all_values, int64_t* all_winners) const {
  const int64_t lookups = geometry.lookups, width = geometry.slice.count();
  const int64_t elements = geometry.tables() * all_bins_ * width;
  fill(all_values, 0, elements * element_bytes_);
  if (all_winners != nullptr) fill(all_winners, -1, elements * int64_t{sizeof(int64_t)});
  parallel_for(geometry.tables() * lookups, width, [&](Range slices) {
    for (int64_t slice = slices.begin; slice < slices.end; ++slice) {
      const int64_t table = slice / lookups;
      const int64_t bin = bins[table / geometry.outer.count() * lookups + slice % lookups];
      if (bin == IndexRule::kNowhere) continue;
      const int64_t from = slice * width, to = (table * all_bins_ + bin) * width;
      std::memcpy(static_cast<std::byte*>(all_values) + to * element_bytes_,
                  static_cast<const std::byte*>(values) + from * element_bytes_,
                  width * element_bytes_);
      for (int64_t i = 0; all_winners != nullptr && i < width; ++i)
        all_winners[to + i] = winners[from + i] / columns_;
    }
  });
}

}  // namespace torch_ops::cpu
