// The scatter strategy, for max pool's adjoint. It costs the same for any window.
#pragma once

#include "core/strategy.h"
#include "cpu/pool/bounds.h"
#include "cpu/pool/offsets.isa.h"
#include "cpu/reduce/elementwise.isa.h"
#include "cpu/reduce/short_chain.h"
#include "cpu/runtime/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template <class Number, class Place, class Term>
__attribute__((noinline)) void add_at(Number* sums, const Place* places, const Term* terms,
                                      int64_t count) {
  constexpr int kGroup = kCacheLine / sizeof(float);
  int64_t i = 0;
  for (; i + kGroup <= count; i += kGroup) {
    prefetch(terms + i, kStreamAhead);
    TORCH_OPS_UNROLL for (int j = 0; j < kGroup; ++j) sums[places[i + j]] += terms[i + j];
  }
  for (; i < count; ++i) sums[places[i]] += terms[i];
}

template <class Number, class Stored>
void scatter_selected(const PoolGeometry& geometry, const Stored* grad, const void* offsets,
                      Stored* grad_input) {
  const Bands bands = Bands::of_input(geometry);
  const int64_t work = bands.most_elements + 4 * geometry.output_size() / bands.count;
  parallel_for(bands.count, work, [&](Range numbers) {
    const Scratch<Number> scratch(bands.most_elements + kSparePlaces);
    const int64_t own_end = bands[numbers.end - 1].elements.end;
    with_decoder(geometry, offsets, [&](auto&& decoder) {
      for (int64_t number = numbers.begin; number < numbers.end; ++number) {
        const Band band = bands[number];
        const Range elements = band.elements;
        // The spare places may be in the next band, as long as this thread will write that later.
        Number* sums = scratch.data();
        if constexpr (std::is_same_v<Number, Stored>) {
          if (elements.end + kSparePlaces <= own_end) sums = grad_input + elements.begin;
        }
        std::memset(sums, 0, (elements.size() + kSparePlaces) * sizeof(Number));
        const Numbering numbering{.origin = elements.begin, .limit = elements.size()};
        decoder.for_each(band, numbering, [&](Range outputs, const auto* places) {
          if constexpr (kIsHalf<Stored>) {
            float terms[kMostDecoded];
            for_each_vector<kLanes<float>>(
                outputs.size(), [&](int64_t i, auto lanes) TORCH_OPS_LAMBDA_INLINE {
                  store(terms + i, load_as<Vec<float, lanes>>(grad + outputs.begin + i));
                });
            add_at(sums, places, terms, outputs.size());
          } else {
            add_at(sums, places, grad + outputs.begin, outputs.size());
          }
        });
        if (sums == scratch.data()) store_run(grad_input + elements.begin, sums, elements.size());
      }
    });
  });
}

template <class Stored>
void scatter_at_offsets(const PoolGeometry& geometry, const Stored* grad, const void* offsets,
                        Stored* grad_input) {
  announce(Strategy::scatter);
  most_readers(geometry) > kShortChain
      ? scatter_selected<double>(geometry, grad, offsets, grad_input)
      : scatter_selected<Compute<Stored>>(geometry, grad, offsets, grad_input);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
