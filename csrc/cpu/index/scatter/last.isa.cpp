// In general, a first pass finds each bin's *owner*: the last lookup to name it. The result is then
// a gather of the owners' slices, and the adjoint is one too. If few bins are reached, a word for
// each would dwarf the data, so the lookups are grouped instead.
#include "core/strategy.h"
#include "cpu/index/indices.isa.h"
#include "cpu/index/scatter/group.isa.h"
#include "cpu/index/scatter/last_elements.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/simd/words.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Calls body(batch entry) for each, after setting its `count` of `places` to kNowhere.
template <class Body>
void for_each_entry(const GatherGeometry& geometry, int64_t* places, int64_t count,
                    const Body& body) {
  parallel_for(geometry.batch.count(), geometry.lookups + geometry.index.bins(), [&](Range some) {
    for (int64_t batch = some.begin; batch < some.end; ++batch) {
      std::memset(places + batch * count, IndexRule::kNowhere, count * sizeof(int64_t));
      body(batch, places + batch * count);
    }
  });
}

// Returns whether every index was in range.
bool find_owners(const GatherGeometry& geometry, const void* indices, int64_t* all_owners) {
  constexpr int64_t kBlock = 1024;
  announce(Strategy::owners);
  const IndexRule rule = geometry.index.in_bins();
  const int64_t lookups = geometry.lookups;
  bool in_range = true;
  for_each_entry(geometry, all_owners, rule.bins(), [&](int64_t batch, int64_t* owners) {
    int64_t bins[kBlock];
    for (int64_t first = 0; first < lookups; first += kBlock) {
      const Range block{first, least(first + kBlock, lookups)};
      if (!locate_lookups(rule, indices, block.shifted(batch * lookups), bins))
        __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
      for (int64_t i = 0; i < block.size(); ++i) {
        if (bins[i] != IndexRule::kNowhere) owners[bins[i]] = first + i;
      }
    }
  });
  return in_range;
}

// Whether a table of every bin's owner would cost more than grouping the lookups.
bool is_sparse(const GatherGeometry& geometry) {
  return takes(Strategy::sparse, geometry.index.bins() > 2 * geometry.lookups);
}

// Zeroes `to`, and copies to it each bin's slice from that of its owner, or the other way round.
// Returns whether every index was in range.
bool copy_sparsely(const GatherGeometry& geometry, int64_t element_bytes, const void* from,
                   const void* indices, void* to, bool to_bins) {
  const Groups groups = group_lookups(geometry, indices);
  const int64_t bins = geometry.index.bins(), lookups = geometry.lookups;
  const int64_t outers = geometry.outer.count(), bytes = geometry.slice.count() * element_bytes;
  fill_in_parallel(to, 0, geometry.tables() * (to_bins ? bins : lookups) * bytes);
  parallel_for(groups.bags.count, outers * (bytes / 4 + 8), [&](Range some) {
    for (int64_t group = some.begin; group < some.end; ++group) {
      if (groups.bags[group].size() == 0) continue;
      const int64_t batch = groups.bags.bin(group) / bins;
      const int64_t owner = groups.members[groups.bags[group].end - 1];
      for (int64_t table = batch * outers; table < (batch + 1) * outers; ++table) {
        const int64_t bin = (table - batch) * bins + groups.bags.bin(group),
                      update = table * lookups + owner;
        std::memcpy(static_cast<char*>(to) + (to_bins ? bin : update) * bytes,
                    static_cast<const char*>(from) + (to_bins ? update : bin) * bytes, bytes);
      }
    }
  });
  return groups.member_count == geometry.batch.count() * lookups;
}

// Writes over what the result holds, in order. Each thread reads every index, and copies to a range
// of bins of its own.
void overwrite(const GatherGeometry& geometry, int64_t element_bytes, const void* updates,
               const void* indices, void* result) {
  constexpr int64_t kBlock = 1024, kAhead = 8;
  announce(Strategy::unsorted);
  const IndexRule rule = geometry.index.in_bins();
  const int64_t bins = rule.bins(), lookups = geometry.lookups, outers = geometry.outer.count();
  const int64_t bytes = geometry.slice.count() * element_bytes;
  const int64_t all_bins = geometry.tables() * bins, parts = least(thread_count(), all_bins);
  parallel_for(parts, geometry.tables() * lookups * (bytes / 4 + 1) / parts, [&](Range some) {
    const Range own{all_bins * some.begin / parts, all_bins * some.end / parts};
    int64_t to[kBlock + kAhead] = {}, from[kBlock];
    for (int64_t table = own.begin / bins; table * bins < own.end; ++table) {
      const Range wanted = own.shifted(-table * bins).clipped(bins);
      char* const slices = static_cast<char*>(result) + table * bins * bytes;
      for (int64_t first = 0; first < lookups; first += kBlock) {
        const Range block{first, least(first + kBlock, lookups)};
        locate_lookups(rule, indices, block.shifted(table / outers * lookups), to);
        int64_t count = 0;
        for (int64_t i = 0; i < block.size(); ++i) {
          const int64_t bin = to[i];
          to[count] = bin;
          from[count] = table * lookups + first + i;
          count += static_cast<uint64_t>(bin - wanted.begin) < static_cast<uint64_t>(wanted.size());
        }
        for (int64_t i = 0; i < count; ++i) {
          prefetch(slices, to[i + kAhead] * bytes);
          std::memcpy(slices + to[i] * bytes, static_cast<const char*>(updates) + from[i] * bytes,
                      bytes);
        }
      }
    }
  });
}

}  // namespace

bool scatter_last(const GatherGeometry& geometry, int64_t element_bytes, const void* updates,
                  const void* indices, void* result, bool /*checks*/) {
  if (geometry.starts_from_result) {
    overwrite(geometry, element_bytes, updates, indices, result);
    return true;
  }
  bool in_range = true;
  if (!ElementTables::fits(geometry) || element_bytes > 8 || !takes(Strategy::elements)) {
    if (is_sparse(geometry))
      return copy_sparsely(geometry, element_bytes, updates, indices, result, /*to_bins=*/true);
    const int64_t bins = geometry.index.bins();
    const Scratch<int64_t> owners(geometry.batch.count() * bins);
    in_range = find_owners(geometry, indices, owners.data());
    gather(geometry.dense_gather(geometry.lookups, bins), element_bytes, updates, owners.data(),
           result, /*checks=*/false, /*asserter=*/"");
    return in_range;
  }
  announce(Strategy::elements);
  const ElementTables shape(geometry, element_bytes);
  with_word<1, 8>(element_bytes, [&]<class Word>(Word) {
    shape.for_each_stripe<1>(element_bytes, [&] {
      return [&](const ElementStripe& stripe) {
        if (!write_stripe(shape, stripe, static_cast<const Word*>(updates) + stripe.update,
                          static_cast<const int64_t*>(indices) + stripe.index,
                          static_cast<Word*>(result) + stripe.bin))
          __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
      };
    });
  });
  return in_range;
}

void scatter_last_adjoint(const GatherGeometry& geometry, int64_t element_bytes, const void* grad,
                          const void* indices, void* grad_updates) {
  const int64_t bins = geometry.index.bins();
  if (!ElementTables::fits(geometry) || element_bytes < 2 || element_bytes > 8 ||
      !takes(Strategy::elements)) {
    if (is_sparse(geometry)) {
      copy_sparsely(geometry, element_bytes, grad, indices, grad_updates, /*to_bins=*/false);
      return;
    }
    const Scratch<int64_t> owners(geometry.batch.count() * bins);
    const Scratch<int64_t> owned(geometry.batch.count() * geometry.lookups);
    find_owners(geometry, indices, owners.data());
    for_each_entry(geometry, owned.data(), geometry.lookups, [&](int64_t batch, int64_t* own) {
      for (int64_t bin = 0; bin < bins; ++bin) {
        const int64_t owner = owners[batch * bins + bin];
        if (owner != IndexRule::kNowhere) own[owner] = bin;
      }
    });
    gather(geometry.dense_gather(bins, geometry.lookups), element_bytes, grad, owned.data(),
           grad_updates, /*checks=*/false, /*asserter=*/"");
    return;
  }
  announce(Strategy::elements);
  const ElementTables shape(geometry, element_bytes);
  with_word<2, 8>(element_bytes, [&]<class Word>(Word) {
    shape.for_each_stripe<-1>(element_bytes, [&] {
      return [&, marks = Marks(bins)](const ElementStripe& stripe) {
        collect_stripe(shape, stripe.width, marks, static_cast<const Word*>(grad) + stripe.bin,
                       static_cast<const int64_t*>(indices) + stripe.index,
                       static_cast<Word*>(grad_updates) + stripe.update);
      };
    });
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
