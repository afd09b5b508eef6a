#pragma once

namespace torch_ops::cuda {

template <class Index>
struct Pairs {
  Index* keys;
  Index* values;
};

// Stable, and on the current stream. Keys are in [0, 2^key_bits).
template <class Index>
void sort_pairs(Pairs<Index> unsorted, Pairs<Index> sorted, Index count, int key_bits);

}  // namespace torch_ops::cuda
