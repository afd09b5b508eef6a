// Two things that can be done to a node that stock has just recorded. It still saves what it did,
// and serves higher derivatives, checkpoints and compiled autograd as it did.
#pragma once

#include <c10/util/FunctionRef.h>

#include <atomic>

#include "dispatch/checks.h"

namespace torch_ops {

// Marks the node of `output`, and has `afterwards` called each time that it has run.
void mark_node(const Tensor& output, void (*afterwards)());

inline std::atomic<int64_t> marked_nodes;
bool current_node_is_marked();

C10_ALWAYS_INLINE bool is_in_marked_node() {
  return marked_nodes.load(std::memory_order_relaxed) > 0 && current_node_is_marked();
}

// One run of the node of scatter_reduce or index_reduce.
struct ReductionBackward {
  struct Saved {
    Tensor self, index, source, result;
  };
  struct Gradients {
    Tensor self, source;
  };

  const char* op;
  const Tensor& grad;
  std::string_view reduce;
  bool includes_self;
  bool wants_self, wants_source;
  // A checkpoint allows only one call of one of these.
  c10::function_ref<Saved()> unpack;
  c10::function_ref<Gradients()> run_stock;
};

using ReductionFormula = ReductionBackward::Gradients (*)(const ReductionBackward&);

// Has the node of `output` run `formula`. Does nothing to any other kind of node, or to one that
// already has hooks.
void replace_formula(const Tensor& output, ReductionFormula formula);

}  // namespace torch_ops
