// Unpooling follows its indices one at a time. A thread has whole planes, or stripes of their
// channels if planes are few, so the order of its own work decides between equal indices.
#include <bit>

#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/parallel.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/words.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

class Stripes {
 public:
  struct Stripe {
    int64_t first_input, first_output;
    int64_t channels;
  };

  Stripes(const UnpoolGeometry& geometry, int64_t element_bytes)
      : geometry_(geometry),
        width_(round_up(ceil_div(geometry.channels, ceil_div(thread_count(), geometry.planes)),
                        kCacheLine / element_bytes)),
        per_plane_(ceil_div(geometry.channels, width_)) {}

  template <class Body>
  void share_out(const Body& body) const {
    const int64_t pixels = geometry_.input_pixels + geometry_.output_pixels;
    parallel_for(geometry_.planes * per_plane_, pixels * geometry_.channels / per_plane_, body);
  }

  Stripe operator[](int64_t number) const {
    const int64_t plane = number / per_plane_, channel = number % per_plane_ * width_;
    return {plane * geometry_.input_pixels * geometry_.channels + channel,
            plane * geometry_.output_pixels * geometry_.channels + channel,
            least(width_, geometry_.channels - channel)};
  }

 private:
  const UnpoolGeometry& geometry_;
  int64_t width_, per_plane_;
};

// Calls body(element, channel, pitch) for a stripe's inputs, in order or in reverse, and prefetches
// them and their indices. In channels-first the last two are constants.
template <int kDirection, class Word, class Body>
TORCH_OPS_INLINE void for_each_input(const UnpoolGeometry& geometry, int64_t channels,
                                     const Word* inputs, const int64_t* indices, const Body& body) {
  constexpr int kGroup = kCacheLine / sizeof(int64_t);
  const auto run = [&](int64_t first, int64_t size, const auto& visit) TORCH_OPS_LAMBDA_INLINE {
    int64_t i = kDirection > 0 ? 0 : size - 1;
    for (; size >= kGroup; size -= kGroup) {
      prefetch(indices + first + i, kDirection * kStreamAhead);
      prefetch(inputs + first + i, kDirection * kStreamAhead);
      TORCH_OPS_UNROLL for (int step = 0; step < kGroup; ++step, i += kDirection) visit(i);
    }
    for (; size > 0; --size, i += kDirection) visit(i);
  };
  const int64_t pitch = geometry.channels, pixels = geometry.input_pixels;
  if (pitch == 1) return run(0, pixels, [&](int64_t i) TORCH_OPS_LAMBDA_INLINE { body(i, 0, 1); });
  for (int64_t pixel = 0; pixel < pixels; ++pixel) {
    const int64_t first = (kDirection > 0 ? pixel : pixels - 1 - pixel) * pitch;
    run(first, channels, [&](int64_t i) TORCH_OPS_LAMBDA_INLINE { body(first + i, i, pitch); });
  }
}

// The output is zeroed just ahead of the highest index so far. A pool's indices rise steadily, so
// what they name is then in the cache. Returns whether they were all in range.
template <class Word>
bool unpool_stripe(const UnpoolGeometry geometry, int64_t stripe_channels, const Word* input,
                   const int64_t* indices, Word* output) {
  constexpr int64_t kZeroedBytes = 1024;
  const auto pixels = static_cast<uint64_t>(geometry.output_pixels);
  const int64_t step = ceil_div(kZeroedBytes, stripe_channels * sizeof(Word));
  uint64_t zeroed = 0;
  bool in_range = true;
  // Returns `end`. It is not inlined, so that the loop around it stays small.
  const auto zero = [=](uint64_t begin, uint64_t end) __attribute__((noinline)) {
    const uint64_t run = stripe_channels == geometry.channels ? end - begin : 1;
    for (; begin < end; begin += run) {
      Word* cells = output + begin * geometry.channels;
      prefetch_span<kZeroedBytes>(cells, kStreamAhead);
      std::memset(cells, 0, run * stripe_channels * sizeof(Word));
    }
    return end;
  };
  for_each_input<1>(geometry, stripe_channels, input, indices,
                    [&](int64_t element, int64_t channel, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
                      const int64_t index = load_once(indices + element);
                      if (static_cast<uint64_t>(index) >= zeroed) [[unlikely]] {
                        if (static_cast<uint64_t>(index) >= pixels) {
                          in_range = false;
                          return;
                        }
                        zeroed = zero(zeroed, least(index + step, geometry.output_pixels));
                      }
                      store(output + index * pitch + channel, load<Word>(input + element));
                    });
  zero(zeroed, pixels);
  return in_range;
}

// A bit for each cell of a plane. Neighbours are in different bytes, so that marking one does not
// wait for the store that marked the last.
class Marks {
 public:
  explicit Marks(int64_t cells)
      : shift_(static_cast<int>(std::bit_width(static_cast<uint64_t>(cells - 1) / 8))),
        bytes_(int64_t{1} << shift_) {}

  void clear() const { std::memset(bytes_.data(), 0, int64_t{1} << shift_); }

  // Returns a function that marks a cell, and says whether it is the first to.
  auto marker() const {
    return [bytes = bytes_.data(), shift = shift_,
            mask = (uint64_t{1} << shift_) - 1](uint64_t cell) TORCH_OPS_LAMBDA_INLINE {
      const uint32_t before = bytes[cell & mask], after = before | 1u << (cell >> shift);
      bytes[cell & mask] = static_cast<uint8_t>(after);
      return after != before;
    };
  }

 private:
  int shift_;
  Scratch<uint8_t> bytes_;
};

// Backwards, so that the first index to name a cell is the one that won it.
template <class Word>
void collect_stripe(const UnpoolGeometry geometry, int64_t stripe_channels, const Marks& marks,
                    const Word* grad, const int64_t* indices, Word* grad_input) {
  marks.clear();
  const auto mark = marks.marker();
  for_each_input<-1>(geometry, stripe_channels, grad_input, indices,
                     [&](int64_t element, int64_t channel, int64_t pitch) TORCH_OPS_LAMBDA_INLINE {
                       const auto index = static_cast<uint64_t>(load_once(indices + element));
                       Word word = 0;
                       if (index < static_cast<uint64_t>(geometry.output_pixels)) [[likely]] {
                         const uint64_t cell = index * pitch + channel;
                         prefetch(grad + cell, -2 * kStreamAhead);
                         word = load<Word>(grad + cell) & -static_cast<Word>(mark(cell));
                       }
                       store(grad_input + element, word);
                     });
}

}  // namespace

bool unpool(const UnpoolGeometry& geometry, int64_t element_bytes, const void* input,
            const int64_t* indices, void* output, bool /*checks*/) {
  const Stripes stripes(geometry, element_bytes);
  bool in_range = true;
  with_word<1, 8>(element_bytes, [&]<class Word>(Word) {
    stripes.share_out([&](Range some) {
      for (int64_t number = some.begin; number < some.end; ++number) {
        const auto [from, to, channels] = stripes[number];
        if (!unpool_stripe(geometry, channels, static_cast<const Word*>(input) + from,
                           indices + from, static_cast<Word*>(output) + to))
          __atomic_store_n(&in_range, false, __ATOMIC_RELAXED);
      }
    });
  });
  return in_range;
}

void unpool_adjoint(const UnpoolGeometry& geometry, int64_t element_bytes, const void* grad,
                    const int64_t* indices, void* grad_input) {
  const Stripes stripes(geometry, element_bytes);
  with_word<2, 8>(element_bytes, [&]<class Word>(Word) {
    stripes.share_out([&](Range some) {
      const Marks marks(geometry.output_pixels * geometry.channels);
      for (int64_t number = some.end - 1; number >= some.begin; --number) {
        const auto [to, from, channels] = stripes[number];
        collect_stripe(geometry, channels, marks, static_cast<const Word*>(grad) + from,
                       indices + to, static_cast<Word*>(grad_input) + to);
      }
    });
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
