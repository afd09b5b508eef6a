// The scatter strategy, for max pool's adjoint. It costs the same for any window.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/arrays.isa.h"
#include "cpu/pool/bounds.h"
#include "cpu/pool/offsets.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Number, class Stored, class Offset>
void scatter_selected(const PoolGeometry& geometry, const Stored* grad, const Offset* offsets,
                      Stored* grad_input) {
  constexpr bool kIsInPlace = std::is_same_v<Number, Stored>;
  const OffsetDecoder decoder(geometry, geometry.channels);
  const Bands bands = Bands::of_input(geometry);
  const int64_t work = bands.most_elements + 4 * geometry.output_size() / bands.count;
  parallel_for(bands.count, work, [&](Range numbers) {
    const Scratch<Number> scratch(kIsInPlace ? 0 : bands.most_elements + kLanes<Number>, kZeroed);
    for (int64_t number = numbers.begin; number < numbers.end; ++number) {
      const Band band = bands[number];
      const Range elements = band.elements;
      Number* sums = scratch.data();
      if constexpr (kIsInPlace) sums = grad_input + elements.begin;
      std::memset(sums, 0, elements.size() * sizeof(Number));
      decoder.for_each(
          offsets, band, [=](int64_t at, int64_t first, int64_t place) TORCH_OPS_LAMBDA_INLINE {
            const uint64_t own = first + place - elements.begin;
            if (place != OffsetDecoder::kNowhere && own < static_cast<uint64_t>(elements.size()))
              sums[own] += load_one<Number>(grad + at);
          });
      if constexpr (!kIsInPlace) store_run(grad_input + elements.begin, sums, elements.size());
    }
  });
}

template <class Stored>
void scatter_at_offsets(const PoolGeometry& geometry, const Stored* grad, const void* offsets,
                        Stored* grad_input) {
  announce(Strategy::scatter);
  Offsets(geometry, offsets).visit([&](const auto* typed) {
    most_readers(geometry) > kShortChain
        ? scatter_selected<double>(geometry, grad, typed, grad_input)
        : scatter_selected<Compute<Stored>>(geometry, grad, typed, grad_input);
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
