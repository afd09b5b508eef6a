// Gather moves bytes. Indices are first turned into addresses, a block at a time, which lets the
// copy loop prefetch far ahead of itself, and lets tables that share their indices share that work.
#include "core/strategy.h"
#include "cpu/index/gather/blocks.isa.h"
#include "cpu/index/gather/streamed.isa.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/simd/elements.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Two tables, the one in use and the one arriving, should fit in L2.
constexpr int64_t kMaxStreamedTableBytes = 256 << 10;

// Wider slices are cut into pieces, so that even one is shared between threads.
constexpr int64_t kPieceBytes = 256 << 10;

// A block, and where its slices come from and go.
struct Move : Block {
  const char* params;
  char* result;
};

// It prefetches the slice that is `lead` further on.
template <class Copy>
TORCH_OPS_INLINE void copy_slices(const Move block, Copy copy, int64_t lead) {
  for (int64_t i = 0; i < least(lead, block.count); ++i) prefetch(block.params, block.addresses[i]);
  char* to = block.result;
#pragma GCC unroll 4
  for (int64_t i = 0; i < block.count; ++i, to += copy.bytes) {
    const int64_t address = block.addresses[i];
    if (address == IndexRule::kNowhere) [[unlikely]] {
      std::memset(to, 0, copy.bytes);
    } else {
      copy(to, block.params + address, block.addresses[i + lead] - address);
    }
  }
}

// `part` counts elements of a slice.
void copy_part(const Move& block, const StridedAxes& slice, int64_t element_bytes, Range part) {
  const int64_t run = slice.rank == 0 ? 1 : slice.sizes[slice.rank - 1];
  const int64_t step = (slice.rank == 0 ? 1 : slice.strides[slice.rank - 1]) * element_bytes;
  for (int64_t i = 0; i < block.count; ++i) {
    char* to = block.result + (i * slice.count() + part.begin) * element_bytes;
    if (block.addresses[i] == IndexRule::kNowhere) {
      std::memset(to, 0, part.size() * element_bytes);
      continue;
    }
    for (int64_t element = part.begin; element < part.end;) {
      const char* from = block.params + block.addresses[i] + slice.address(element) * element_bytes;
      const int64_t count = least(run - element % run, part.end - element);
      if (step == element_bytes) {
        std::memcpy(to, from, count * element_bytes);
      } else {
        with_copier(element_bytes, [&](auto copy) {
          for (int64_t j = 0; j < count; ++j)
            copy(to + j * element_bytes, from + j * step, 8 * step);
        });
      }
      element += count;
      to += count * element_bytes;
    }
  }
}

// Whether a sample of the lookups are so near each other that they need no prefetching.
bool seem_near(const GatherGeometry& geometry, int64_t element_bytes, const void* indices) {
  constexpr int64_t kSample = 32;
  if (geometry.lookups < kSample) return false;
  int64_t addresses[kSample], distance = 0;
  const int64_t first = (geometry.lookups - kSample) / 2;
  locate_lookups(geometry.index, indices, {first, first + kSample}, addresses);
  for (const int64_t address : addresses)
    distance = greatest(distance, greatest(address - addresses[0], addresses[0] - address));
  return uses(Strategy::near_lookups, distance * element_bytes < kSample * kCacheLine / 2);
}

// How many columns the streamed strategy should take at a time, or 0 for all.
int64_t stripe_width(const GatherGeometry& geometry, int64_t element_bytes) {
  constexpr int64_t kStripeBytes = 32 << 10, kSparsest = 8;
  const IndexRule& rule = geometry.index;
  const int64_t size = rule.axes.sizes[0];
  if (size == 0 || rule.column_stride != 1 || size > kSparsest * geometry.rows()) return 0;
  const int64_t bytes = greatest(kStripeBytes / size / kCacheLine, 2) * kCacheLine;
  const bool helps = rule.columns * element_bytes > bytes && size * bytes <= kMaxStreamedTableBytes;
  return uses(Strategy::striped, helps) ? bytes / element_bytes : 0;
}

// Returns nothing if the streamed strategy is not for this call.
std::optional<bool> gather_streamed(const GatherGeometry& geometry, int64_t element_bytes,
                                    const void* params, const void* indices, void* result) {
  constexpr int64_t kFewLookups = 64;
  const IndexRule& rule = geometry.index;
  const int64_t slice_bytes = geometry.slice.count() * element_bytes;
  const int64_t table_bytes = rule.axes.sizes[0] * rule.axes.strides[0] * element_bytes;
  const bool fits = rule.axes.rank == 1 && rule.type != Element::int16 &&
                    geometry.slice.is_contiguous() && slice_bytes < kCacheLine &&
                    (rule.columns == 1 || slice_bytes == element_bytes);
  if (!fits) return {};
  // When the indices touch most cache lines of a small table, it is quicker to stream in the next
  // table than to ask for each line several times, in random order.
  const int64_t sweep = ceil_div(table_bytes, geometry.lookups);
  const bool sweeps = sweep <= kCacheLine && table_bytes <= kMaxStreamedTableBytes;
  const bool is_cached = sweeps || seem_near(geometry, element_bytes, indices);
  const int64_t width = is_cached ? 0 : stripe_width(geometry, element_bytes);
  const bool is_best =
      is_cached || width > 0 || (geometry.lookups < kFewLookups && geometry.tables() > 1);
  if (!takes(Strategy::streamed, is_best)) return {};

  announce(Strategy::streamed);
  const int64_t lead = ceil_div(kStreamAhead, greatest(table_bytes, 1));  // in tables
  const StreamedGather job{
      geometry,
      element_bytes,
      static_cast<const char*>(params),
      indices,
      static_cast<char*>(result),
      sweep,
      lead * table_bytes,
      sweeps && geometry.lookups <= table_bytes ? geometry.tables() - lead : 0};
  bool in_range = true;
  const int64_t read_bytes = sweeps ? slice_bytes : kCacheLine;
  const bool stripes = width > 0;
  const int64_t items =
      geometry.tables() * (stripes ? ceil_div(rule.columns, width) : geometry.lookups);
  parallel_for(items, stripes ? 4 * width * geometry.rows() : read_bytes / 4 + 4, [&](Range some) {
    with_copier(slice_bytes, [&]<class Copy>(Copy copy) {
      with_type<int64_t, int32_t>(rule.type, [&]<class Index>(Index) {
        bool all_are_in_range = true;
        if constexpr (Copy::kIsShort) {
          if (rule.columns == 1) {
            all_are_in_range = job.run<Index, false>(some, copy);
          } else if constexpr (Copy::kIsWord) {
            all_are_in_range = stripes ? job.run_stripes<Index>(some, width, copy)
                                       : job.run<Index, true>(some, copy);
          }
        }
        if (!all_are_in_range) __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
      });
    });
  });
  return in_range;
}

}  // namespace

bool gather(const GatherGeometry& geometry, int64_t element_bytes, const void* params,
            const void* indices, void* result, bool /*checks*/, std::string_view /*asserter*/) {
  if (const auto in_range = gather_streamed(geometry, element_bytes, params, indices, result))
    return *in_range;
  const int64_t slices = geometry.tables() * geometry.lookups;
  const int64_t slice_size = geometry.slice.count();
  const int64_t slice_bytes = slice_size * element_bytes;
  bool in_range = true;
  const auto run = [&](Range some, const auto& move) {
    BlockWalk walk(geometry, element_bytes, indices);
    walk.run(some, Block::kMost, [&](const Block& block) {
      move(Move{block, static_cast<const char*>(params) + block.base,
                static_cast<char*>(result) + block.first_slice * slice_bytes});
      return true;
    });
    if (!walk.all_were_in_range()) __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
  };

  if (!geometry.slice.is_contiguous() || !takes(Strategy::plain, slice_bytes <= kPieceBytes)) {
    announce(Strategy::strided);
    const int64_t piece = least(kPieceBytes / element_bytes, slice_size);
    parallel_for(ceil_div(slice_size, piece) * slices, piece, [&](Range items) {
      for (int64_t i = items.begin / slices; i * slices < items.end; ++i) {
        const Range part = Range{i * piece, (i + 1) * piece}.clipped(slice_size);
        run(items.shifted(-i * slices).clipped(slices),
            [&](const Move& block) { copy_part(block, geometry.slice, element_bytes, part); });
      }
    });
    return in_range;
  }

  announce(Strategy::plain);
  const int64_t lead = ceil_div(Block::kReadableBeyond, ceil_div(slice_bytes, kCacheLine));
  with_copier(slice_bytes, [&](auto copy) {
    parallel_for(slices, slice_bytes / 4 + 4, [&](Range some) {
      run(some, [=](const Move& block) { copy_slices(block, copy, lead); });
    });
  });
  return in_range;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
