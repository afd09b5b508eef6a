// The last of single elements, as unpooling has them. A thread has whole tables, or stripes of
// their columns if tables are few, so the order of its own work decides between equal indices.
#pragma once

#include <bit>

#include "core/gather_geometry.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// The updates and their indices are [tables][rows][columns], and the result
// [tables][size][columns].
struct ElementTables {
  int64_t tables, rows, size, columns;

  explicit ElementTables(const GatherGeometry& geometry)
      : tables(geometry.tables()),
        rows(geometry.rows()),
        size(geometry.index.axes.count()),
        columns(geometry.index.columns) {}

  // Calls body(first update, first bin, width) for each stripe. `make_body` is called by each
  // thread.
  template <int kDirection, class MakeBody>
  void for_each_stripe(int64_t element_bytes, const MakeBody& make_body) const {
    const int64_t width =
        round_up(ceil_div(columns, ceil_div(thread_count(), tables)), kCacheLine / element_bytes);
    const int64_t stripes = ceil_div(columns, width);
    parallel_for(tables * stripes, (rows + size) * columns / stripes, [&](Range some) {
      const auto body = make_body();
      for (int64_t i = 0; i < some.size(); ++i) {
        const int64_t number = kDirection > 0 ? some.begin + i : some.end - 1 - i;
        const int64_t table = floor_div(number, stripes),
                      column = (number - table * stripes) * width;
        body(table * rows * columns + column, table * size * columns + column,
             least(width, columns - column));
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

// The result is zeroed just ahead of the highest index so far. A pool's indices rise steadily, so
// what they name is then in the cache. Returns whether they were all in range.
template <class Word>
bool write_stripe(const ElementTables shape, int64_t width, const Word* updates,
                  const int64_t* indices, Word* result) {
  constexpr int64_t kZeroedBytes = 1024;
  const auto size = static_cast<uint64_t>(shape.size);
  const bool is_large = shape.size * width * int64_t{sizeof(Word)} > kZeroedBytes;
  const int64_t step = is_large ? ceil_div(kZeroedBytes, width * sizeof(Word)) : shape.size;
  uint64_t zeroed = 0;
  bool in_range = true;
  // Returns `end`. It is not inlined, so that the loop around it stays small.
  const auto zero = [=](uint64_t begin, uint64_t end) __attribute__((noinline)) {
    const uint64_t run = width == shape.columns ? end - begin : 1;
    for (; begin < end; begin += run) {
      Word* bins = result + begin * shape.columns;
      if (is_large) prefetch_span<kZeroedBytes>(bins, kStreamAhead);
      std::memset(bins, 0, run * width * sizeof(Word));
    }
    return end;
  };
  for_each_update<1>(shape, width, updates, indices,
                     [&](int64_t element, int64_t column, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
                       const int64_t index = load_once(indices + element);
                       if (static_cast<uint64_t>(index) >= zeroed) [[unlikely]] {
                         if (static_cast<uint64_t>(index) >= size) {
                           in_range = false;
                           return;
                         }
                         zeroed = zero(zeroed, least(index + step, shape.size));
                       }
                       store(result + index * pitch + column, load<Word>(updates + element));
                     });
  if (zeroed < size) zero(zeroed, size);
  return in_range;
}

// A bit for each bin of a table. Neighbours are in different bytes, so that marking one does not
// wait for the store that marked the last.
class Marks {
 public:
  explicit Marks(int64_t bins)
      : shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(bins - 1) / 8))),
        bytes_(int64_t{1} << shift_) {}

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

// The adjoint. It goes backwards, so that the first index to name a bin is the one that won it.
template <class Word>
void collect_stripe(const ElementTables shape, int64_t width, const Marks& marks, const Word* grad,
                    const int64_t* indices, Word* grad_updates) {
  marks.clear();
  const auto mark = marks.marker();
  for_each_update<-1>(shape, width, grad_updates, indices,
                      [&](int64_t element, int64_t column, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
                        const auto index = static_cast<uint64_t>(load_once(indices + element));
                        Word word = 0;
                        if (index < static_cast<uint64_t>(shape.size)) [[likely]] {
                          const uint64_t bin = index * pitch + column;
                          prefetch(grad + bin, -2 * kStreamAhead);
                          word = load<Word>(grad + bin) & -static_cast<Word>(mark(bin));
                        }
                        store(grad_updates + element, word);
                      });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
