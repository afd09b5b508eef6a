// Elements that are only moved, and so matter only by their size.
#pragma once

#include "cpu/simd/vector.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

struct TwoWords {
  uint64_t words[2];
};

// Calls body(Word()) for the word of this size, which is from kLeast to kMost.
template <int kLeast = 1, int kMost = 16, class Body>
void with_word(int64_t bytes, const Body& body) {
  if constexpr (kLeast <= kMost) {
    using Word =
        std::conditional_t<kLeast == 16, TwoWords, std::make_unsigned_t<IntFor<char[kLeast]>>>;
    bytes == kLeast ? body(Word()) : with_word<2 * kLeast, kMost>(bytes, body);
  } else {
    no_kernel_for_element();
  }
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
