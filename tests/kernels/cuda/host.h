// Runs a grid on the host: the counterpart of csrc/cuda/runtime/gpu.cuh.
#pragma once

#include <memory>
#include <typeinfo>

#include "cuda/runtime/grid.h"

namespace torch_ops::cuda {

int64_t& register_variant(const std::type_info& body);

// Initialised when the library loads, so a variant that is compiled but never launched is known.
template <class Body>
inline int64_t& launch_count = register_variant(typeid(Body));

// Backwards, so that a thread that writes past its share spoils finished work.
struct InPhase {
  template <class Step>
  void operator()(const Step& step) const {
    for (int thread = kBlockThreads - 1; thread >= 0; --thread) step(thread);
  }
};

template <class Body>
void run_grid(int64_t items, const Body& body) {
  static_assert(sizeof(items) + sizeof(Body) <= 4096, "too large for a kernel's parameters");
  // Each way in turn, so that a result that depends on the order of threads differs between runs.
  const bool backwards = launch_count<Body> ++% 2 == 0;
  for (int64_t done = 0; done < items; ++done) {
    const int64_t item = backwards ? items - 1 - done : done;
    if constexpr (Cooperates<Body>) {
      // On the heap, where the sanitizer fills it with junk.
      body(item, *std::make_unique_for_overwrite<typename Body::Shared>(), InPhase{});
    } else {
      body(item);
    }
  }
}

}  // namespace torch_ops::cuda
