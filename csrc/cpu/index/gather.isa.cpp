// Gather moves bytes. Indices are first turned into addresses, a block at a time, which lets the
// copy loop prefetch far ahead of itself, and lets tables that share their indices share that work.
#include "core/strategy.h"
#include "cpu/index/blocks.isa.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

// Where addresses are neither shared nor prefetched, short blocks let the indices arrive meanwhile.
constexpr int64_t kShortBlockLookups = 128;

// Two tables, the one in use and the one arriving, should fit in L2.
constexpr int64_t kMaxStreamedTableBytes = 256 << 10;

// Wider slices are cut into pieces, so that even one is shared between threads.
constexpr int64_t kPieceBytes = 256 << 10;

// A block, and where its slices come from and go.
struct Move : Block {
  const char* params;
  char* result;
};

// `ahead(i)` is how far from slice i to prefetch.
template <class Copy, class Ahead>
TORCH_OPS_INLINE void copy_slices(const Move block, Copy copy, const Ahead& ahead) {
  char* to = block.result;
#pragma GCC unroll 4
  for (int64_t i = 0; i < block.count; ++i, to += copy.bytes) {
    const int64_t address = block.addresses[i];
    if (address == IndexRule::kNowhere) [[unlikely]] {
      std::memset(to, 0, copy.bytes);
    } else {
      copy(to, block.params + address, ahead(i));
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

}  // namespace

bool gather(const GatherGeometry& geometry, int64_t element_bytes, const void* params,
            const void* indices, void* result, bool /*checks*/) {
  const int64_t slices = geometry.tables() * geometry.lookups;
  const int64_t slice_size = geometry.slice.count();
  const int64_t slice_bytes = slice_size * element_bytes;

  // When the indices touch most cache lines of a small table, it is quicker to stream in the next
  // table than to ask for each line several times, in random order.
  const StridedAxes& indexed = geometry.index.axes;
  const int64_t table_bytes =
      indexed.rank == 1 ? indexed.sizes[0] * indexed.strides[0] * element_bytes : 0;
  const int64_t sweep = ceil_div(table_bytes, geometry.lookups);
  const bool streams =
      slice_bytes < kCacheLine && sweep > 0 &&
      takes(Strategy::streamed, sweep <= kCacheLine && table_bytes <= kMaxStreamedTableBytes);

  const int64_t block_lookups =
      streams && geometry.outer.count() == 1 ? kShortBlockLookups : Block::kMost;
  bool in_range = true;
  const auto run = [&](Range some, const auto& move) {
    BlockWalk walk(geometry, element_bytes, indices);
    walk.run(some, block_lookups, [&](const Block& block) {
      move(Move{block, static_cast<const char*>(params) + block.base,
                static_cast<char*>(result) + block.first_slice * slice_bytes});
      return true;
    });
    if (!walk.all_were_in_range()) __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
  };

  if (!geometry.slice.is_contiguous() ||
      !(streams || takes(Strategy::plain, slice_bytes <= kPieceBytes))) {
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

  announce(streams ? Strategy::streamed : Strategy::plain);
  const int64_t lead = round_up(kStreamAhead, greatest(table_bytes, 1));
  const int64_t slices_ahead = ceil_div(Block::kReadableBeyond, ceil_div(slice_bytes, kCacheLine));

  with_copier(slice_bytes, [&](auto copy) {
    parallel_for(slices, slice_bytes / 4 + 4, [&](Range some) {
      run(some, [=](const Move& block) {
        if (copy.kIsShort && streams) {
          copy_slices(block, copy, [=](int64_t i) {
            return lead + block.first_table + (block.first_lookup + i) * sweep - block.addresses[i];
          });
        } else {
          copy_slices(block, copy, [=](int64_t i) {
            return block.addresses[i + slices_ahead] - block.addresses[i];
          });
        }
      });
    });
  });
  return in_range;
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
