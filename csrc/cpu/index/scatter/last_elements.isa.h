// The scatter that keeps the last update, for slices of one element, as in unpooling. A thread has
// whole tables or, if they are few, a part of one table's result. Only it writes those bins, in the
// order of the updates, so the last of equal indices wins.
#pragma once

#include "core/gather_geometry.h"
#include "core/strategy.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// Some columns of a table, and the rows of the result to write there.
struct ElementStripe {
  int64_t update, index, bin;  // the addresses of the first of each
  int64_t width;
  Range bins;
};

// The updates are [tables][rows][columns], and the result [tables][size][columns]. Each `outers`
// tables share their indices.
struct ElementTables {
  static constexpr int64_t kLead = 32, kCachedBytes = 1 << 20;

  int64_t tables, outers, rows, size, columns;
  bool rise;          // whether the indices mostly rise, as a pool's do
  bool is_scattered;  // whether writes jump about beyond the cache, and need prefetching

  ElementTables(const GatherGeometry& geometry, int64_t element_bytes)
      : tables(geometry.tables()),
        outers(geometry.outer.count()),
        rows(geometry.rows()),
        size(geometry.index.axes.count()),
        columns(geometry.index.columns),
        rise(geometry.indices_rise),
        is_scattered(uses(Strategy::prefetched_writes,
                          !rise && size * columns * element_bytes > kCachedBytes)) {}

  static bool fits(const GatherGeometry& geometry) {
    return geometry.slice.count() == 1 && geometry.index.is_plain();
  }

  // Each thread calls make_body() once, and then body(stripe) for each of its stripes. kDirection
  // is 1 for the scatter and -1 for its adjoint. If the scatter has too few stripes for the
  // threads, several share one: each reads all its indices, and writes only its own range of bins.
  template <int kDirection, class MakeBody>
  void for_each_stripe(int64_t element_bytes, const MakeBody& make_body) const {
    constexpr int64_t kMostParts = 4;
    const int64_t work = (4 * rows + size) * columns;
    // Threads that write all over one table would fight for its cache lines.
    const bool is_shared = kDirection < 0 || size * columns * element_bytes > kCachedBytes;
    const int64_t wanted = is_shared ? ceil_div(thread_count(), tables) : 1;
    const bool cuts_cleanly = rise && columns * element_bytes % kCacheLine == 0;
    const int64_t narrowest = kCacheLine * (kDirection < 0 ? 1 : cuts_cleanly ? 2 : 16);
    const int64_t cuts = greatest(least(wanted, columns * element_bytes / narrowest), 1);
    const int64_t width = round_up(ceil_div(columns, cuts), kCacheLine / element_bytes);
    const int64_t stripes = ceil_div(columns, width);
    const int64_t parts = kDirection > 0 ? least(ceil_div(wanted, stripes), kMostParts) : 1;
    parallel_for(tables * stripes * parts, work / (stripes * parts), [&](Range some) {
      const auto body = make_body();
      for (int64_t i = 0; i < some.size(); ++i) {
        const int64_t number = kDirection > 0 ? some.begin + i : some.end - 1 - i;
        const int64_t stripe = floor_div(number, parts), part = number - stripe * parts;
        const int64_t table = floor_div(stripe, stripes);
        const int64_t column = (stripe - table * stripes) * width;
        body({table * rows * columns + column,
              floor_div(table, outers) * rows * columns + column,
              table * size * columns + column,
              least(width, columns - column),
              {floor_div(size * part, parts), floor_div(size * (part + 1), parts)}});
      }
    });
  }
};

// Calls body(element, column, pitch) for a stripe's updates, in order or in reverse, and prefetches
// them and their indices. With one column the last two are constants.
template <int kDirection, class Word, class Body>
TORCH_OPS_INLINE void for_each_update(const ElementTables& shape, int64_t width,
                                      const Word* updates, const int64_t* indices,
                                      const Body& body) {
  constexpr int kGroup = kCacheLine / sizeof(int64_t);
  const auto run = [&](int64_t first, int64_t size, const auto& visit) TORCH_OPS_LAMBDA_INLINE {
    int64_t i = kDirection > 0 ? 0 : size - 1;
    for (; size >= kGroup; size -= kGroup) {
      prefetch(indices + first + i, kDirection * kStreamAhead);
      prefetch(updates + first + i, kDirection * kStreamAhead);
      TORCH_OPS_UNROLL for (int step = 0; step < kGroup; ++step, i += kDirection) visit(i);
    }
    for (; size > 0; --size, i += kDirection) visit(i);
  };
  const int64_t pitch = shape.columns, rows = shape.rows;
  if (pitch == 1) return run(0, rows, [&](int64_t i) TORCH_OPS_LAMBDA_INLINE { body(i, 0, 1); });
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t first = (kDirection > 0 ? row : rows - 1 - row) * pitch;
    run(first, width, [&](int64_t i) TORCH_OPS_LAMBDA_INLINE { body(first + i, i, pitch); });
  }
}

// For a result that is zeroed already, and too large for the cache. It lists the places of a block
// of updates before it writes them, so that it can prefetch those. An update for another thread's
// bin is written too, but to `unused`: a branch around it would often be mispredicted.
template <class Word>
bool write_scattered(const ElementTables shape, const ElementStripe& stripe, const Word* updates,
                     const int64_t* indices, Word* result) {
  constexpr int64_t kBlock = 1024, kLead = ElementTables::kLead;
  const uint64_t begin = stripe.bins.begin, own = stripe.bins.size();
  const auto origin = reinterpret_cast<uintptr_t>(result);
  Word unused, words[kBlock];
  const uintptr_t detour = reinterpret_cast<uintptr_t>(&unused);
  uintptr_t places[kBlock + kLead] = {};
  const auto write = [&](int64_t count) __attribute__((noinline)) {
    for (int64_t i = 0; i < count; ++i) {
      prefetch(nullptr, static_cast<int64_t>(places[i + kLead]));
      store(reinterpret_cast<Word*>(places[i]), words[i]);  // NOLINT(performance-no-int-to-ptr)
    }
  };
  uint64_t highest = 0;
  int64_t count = 0;
  for_each_update<1>(shape, stripe.width, updates, indices,
                     [&](int64_t element, int64_t column, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
                       const uint64_t index = load_once(indices + element);
                       const uint64_t is_own = -static_cast<uint64_t>(index - begin < own);
                       const uintptr_t place = origin + (index * pitch + column) * sizeof(Word);
                       highest = index > highest ? index : highest;
                       places[count] = detour + ((place - detour) & is_own);
                       words[count] = load<Word>(updates + element);
                       if (++count == kBlock) [[unlikely]]
                         write(std::exchange(count, 0));
                     });
  write(count);
  return highest < static_cast<uint64_t>(shape.size);
}

// The result is zeroed just ahead of the highest index so far. A pool's indices rise steadily, so
// what they name is then in the cache. Returns whether they were all in range.
template <class Word>
bool write_stripe(const ElementTables shape, const ElementStripe& stripe, const Word* updates,
                  const int64_t* indices, Word* result) {
  constexpr int64_t kZeroedBytes = 1024;
  const int64_t width = stripe.width;
  const uint64_t size = shape.size, begin = stripe.bins.begin, end = stripe.bins.end;
  const bool is_large = shape.size * width * int64_t{sizeof(Word)} > kZeroedBytes;
  const int64_t step = is_large ? ceil_div(kZeroedBytes, width * sizeof(Word)) : shape.size;
  uint64_t zeroed = begin;
  bool in_range = true;
  // Returns `to`. It is not inlined, so that the loop around it stays small.
  const auto zero = [=](uint64_t from, uint64_t to) __attribute__((noinline)) {
    const uint64_t run = width == shape.columns ? to - from : 1;
    for (; from < to; from += run) {
      Word* bins = result + from * shape.columns;
      if (is_large) prefetch_span<kZeroedBytes>(bins, kStreamAhead);
      std::memset(bins, 0, run * width * sizeof(Word));
    }
    return to;
  };
  // The usual index is in [begin, zeroed), which one unsigned comparison tests. Any other is ahead
  // of the zeroing, another thread's, or out of range.
  const auto write = [&](int64_t element, int64_t column, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
    const uint64_t index = load_once(indices + element);
    if (index - begin >= zeroed - begin) [[unlikely]] {
      in_range &= index < size;
      if (index - begin >= end - begin) return;
      zeroed = zero(zeroed, least(static_cast<int64_t>(index) + step, stripe.bins.end));
    }
    store(result + index * pitch + column, load<Word>(updates + element));
  };
  if (shape.is_scattered) {
    zeroed = zero(begin, end);
    in_range = write_scattered(shape, stripe, updates, indices, result);
  } else {
    for_each_update<1>(shape, width, updates, indices, write);
  }
  if (zeroed < end) zero(zeroed, end);
  return in_range;
}

// A bit for each bin of a table. Neighbours are in different bytes, so that marking one does not
// wait for the store that marked the last.
class Marks {
 public:
  explicit Marks(int64_t bins) : shift_(bits_for((bins - 1) / 8)), bytes_(int64_t{1} << shift_) {}

  void clear() const { std::memset(bytes_.data(), 0, int64_t{1} << shift_); }

  // Returns a function that marks a bin, and says whether it is the first to.
  auto marker() const {
    return [bytes = bytes_.data(), shift = shift_, mask = (uint64_t{1} << shift_) - 1](uint64_t bin)
               TORCH_OPS_LAMBDA_INLINE {
                 const uint32_t before = bytes[bin & mask], after = before | 1u << (bin >> shift);
                 bytes[bin & mask] = static_cast<uint8_t>(after);
                 return after != before;
               };
  }

 private:
  int shift_;
  Scratch<uint8_t> bytes_;
};

// The adjoint. It goes backwards, so the first update that it meets for a bin is the one that was
// kept. That gets the bin's gradient, and the others get 0.
template <class Word>
void collect_stripe(const ElementTables shape, int64_t width, const Marks& marks, const Word* grad,
                    const int64_t* indices, Word* grad_updates) {
  marks.clear();
  const auto mark = marks.marker();
  for_each_update<-1>(
      shape, width, grad_updates, indices,
      [&](int64_t element, int64_t column, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
        const auto index = static_cast<uint64_t>(load_once(indices + element));
        Word word = 0;
        if (index < static_cast<uint64_t>(shape.size)) [[likely]] {
          const uint64_t bin = index * pitch + column;
          const uint64_t later = indices[greatest(element - ElementTables::kLead, 0)];
          prefetch(grad + bin,
                   shape.is_scattered ? (later - index) * pitch * sizeof(Word) : -2 * kStreamAhead);
          word = load<Word>(grad + bin) & -static_cast<Word>(mark(bin));
        }
        store(grad_updates + element, word);
      });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
