// Both directions are one permutation of the same eight axes.
#include <algorithm>
#include <array>

#include "cuda/kernels/entry_points.h"
#include "cuda/kernels/words.h"

namespace torch_ops::cuda {
namespace {

// Batch, channel, the three spatial axes, and the block's three.
enum AxisName { kN, kC, kZ, kY, kX, kI, kJ, kK, kAxisCount };
using Order = std::array<AxisName, kAxisCount>;

Order space_order(const BlockGeometry& geometry) {
  return geometry.channels_last ? Order{kN, kZ, kI, kY, kJ, kX, kK, kC}
                                : Order{kN, kC, kZ, kI, kY, kJ, kX, kK};
}

Order depth_order(const BlockGeometry& geometry) {
  if (geometry.channels_last) {
    return geometry.block_major ? Order{kN, kZ, kY, kX, kI, kJ, kK, kC}
                                : Order{kN, kZ, kY, kX, kC, kI, kJ, kK};
  }
  return geometry.block_major ? Order{kN, kI, kJ, kK, kC, kZ, kY, kX}
                              : Order{kN, kC, kI, kJ, kK, kZ, kY, kX};
}

// The target's axes with the source's strides, as few as those allow.
StridedAxes source_axes(const BlockGeometry& geometry, const Order& source, const Order& target) {
  int64_t sizes[kAxisCount] = {geometry.batch, geometry.channels};
  std::copy_n(geometry.sizes, kBlockAxes, sizes + kZ);
  std::copy_n(geometry.blocks, kBlockAxes, sizes + kI);
  int64_t strides[kAxisCount];
  int64_t stride = 1;
  for (auto name = source.rbegin(); name != source.rend(); ++name) {
    strides[*name] = stride;
    stride *= sizes[*name];
  }

  StridedAxes axes;
  for (const AxisName name : target) axes.append(sizes[name], strides[name]);
  return axes;
}

// Whether the words of every pack lie at the same distances from its first.
bool packs_are_alike(const StridedAxes& axes, int64_t pack_size) {
  for (int axis = axes.rank - 1; axis >= 0; --axis) {
    if (axes.sizes[axis] % pack_size == 0) return true;
    if (pack_size % axes.sizes[axis] != 0) break;
    pack_size /= axes.sizes[axis];
  }
  return false;
}

// Locates every word by itself.
template <class Word, class Index>
struct PermuteWords {
  Strides<Index> axes;
  Index count;
  const Word* source;
  Word* target;

  TORCH_OPS_INLINE void operator()(Index item) const {
    fill_pack(target, count, item, [&](Index word) { return source[axes.offset(word)]; });
  }
};

// Locates one word of each pack, if packs are alike.
template <class Word, class Index>
struct PermutePacks {
  static constexpr int N = kPackSize<Word>;

  Strides<Index> axes;
  const Word* source;
  Word* target;
  Index distances[N] = {};

  TORCH_OPS_INLINE void operator()(Index item) const {
    const Word* first = source + axes.offset(item * N);
    Pack<Word, N> words;
#pragma unroll
    for (int slot = 0; slot < N; ++slot) words[slot] = first[distances[slot]];
    store(target + item * N, words);
  }
};

template <class Word, class Index>
void permute_words(const StridedAxes& axes, const Word* source, Word* target) {
  constexpr int N = kPackSize<Word>;
  const auto count = static_cast<Index>(axes.count());
  if constexpr (N > 1) {
    if (!packs_are_alike(axes, N)) {
      return launch(ceil_div(count, N),
                    PermuteWords<Word, Index>{Strides<Index>(axes), count, source, target});
    }
  }
  PermutePacks<Word, Index> body{Strides<Index>(axes), source, target};
  for (int slot = 0; slot < N; ++slot) body.distances[slot] = body.axes.offset(slot);
  launch(count / N, body);
}

void permute(StridedAxes axes, int64_t element_bytes, const void* source, void* target) {
  with_word(widen(source, element_bytes, axes), [&]<class Word>(Word) {
    with_index(axes.count(), [&]<class Index>(Index) {
      permute_words<Word, Index>(axes, static_cast<const Word*>(source),
                                 static_cast<Word*>(target));
    });
  });
}

}  // namespace

void depth_to_space(const BlockGeometry& geometry, int64_t element_bytes, const void* depth,
                    void* space) {
  permute(source_axes(geometry, depth_order(geometry), space_order(geometry)), element_bytes, depth,
          space);
}

void space_to_depth(const BlockGeometry& geometry, int64_t element_bytes, const void* space,
                    void* depth) {
  permute(source_axes(geometry, space_order(geometry), depth_order(geometry)), element_bytes, space,
          depth);
}

}  // namespace torch_ops::cuda
