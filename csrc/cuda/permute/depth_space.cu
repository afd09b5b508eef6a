// Both directions are one permutation of the same eight axes.
#include <algorithm>
#include <array>

#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/strides.h"
#include "cuda/simd/words.h"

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

// One axis of the target, cut into kParts. They are alike but for where they start, so a thread
// works out its addresses once and moves the same words of each. The last parts overlap if need be.
template <int kParts>
struct Cut {
  int axis = 0;
  int64_t size = 1, source_stride = 0, target_stride = 1;

  int64_t part_size() const { return ceil_div(size, kParts); }
  int64_t start(int part) const { return least(part * part_size(), size - part_size()); }
  bool is_even() const { return 4 * kParts * part_size() <= 5 * size; }

  StridedAxes first_part(StridedAxes axes) const {
    if (size > 1) axes.sizes[axis] = part_size();
    return axes;
  }

  // Of the axes that step by whole packs, the outermost that cuts evenly, or else the longest.
  static Cut best(const StridedAxes& axes, int64_t pack_size) {
    Cut longest;
    int64_t inside = axes.count();
    for (int axis = 0; axis < axes.rank; ++axis) {
      inside /= axes.sizes[axis];
      if (inside % pack_size != 0) break;
      const Cut cut{axis, axes.sizes[axis], axes.strides[axis], inside};
      if (cut.is_even()) return cut;
      if (cut.size > longest.size) longest = cut;
    }
    return longest;
  }
};

// A thread fetches N words and makes one store, in each part. Either it fetches the words that it
// stores, or a warp fetches neighbouring words of the target together and *exchanges* them in
// shared memory.
template <class Word, int N, int kParts, class Index, bool kExchanges>
struct Permute {
  static constexpr int kResidentBlocks = N > 8 || sizeof(Index) == 8 ? 2 : 4;
  using Words = Pack<Word, N>;

  Strides<Index> axes;  // of one part
  Divider<Index> part_words;
  Index whole_words;
  const Word* sources[kParts];
  Word* targets[kParts];

  Permute(const StridedAxes& axes, const Cut<kParts>& cut, const void* source, void* target)
      : axes(cut.first_part(axes)),
        part_words(cut.part_size() * cut.target_stride),
        whole_words(static_cast<Index>(cut.size * cut.target_stride)) {
    for (int part = 0; part < kParts; ++part) {
      sources[part] = static_cast<const Word*>(source) + cut.start(part) * cut.source_stride;
      targets[part] = static_cast<Word*>(target) + cut.start(part) * cut.target_stride;
    }
  }

  int64_t blocks() const { return ceil_div(axes.count.divisor, kBlockThreads * N); }

  TORCH_OPS_DEVICE void operator()(Index block) const {
    const Index count = axes.count.divisor, start = block * kBlockThreads * N;
    const Index first = start + this_thread() * N;
    if (!kExchanges && first >= count) return;
    Pack<Index, N> positions;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      positions[i] = kExchanges ? lesser(start + fetched(i), count - 1) : first + i;
    }
    const auto addresses = axes.addresses(positions);
    Word words[kParts][N];
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
#pragma unroll
      for (int i = 0; i < N; ++i) words[part][i] = read_only(sources[part] + addresses[i]);
    }

    Words packs[kParts];
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      packs[part] = kExchanges ? exchange(part, words[part]) : same_bits<Words>(words[part]);
    }
    if (first >= count) return;
    Index outer = first;
    const Index within = peel(outer, part_words);
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      store(targets[part] + (outer * whole_words + within), packs[part]);
    }
  }

 private:
  // Which of the block's words this thread fetches i-th, if it exchanges them.
  TORCH_OPS_DEVICE static int32_t fetched(int i) {
    const int32_t lane = this_thread() & (kWarpThreads - 1);
    return (this_thread() - lane) * N + i * kWarpThreads + lane;
  }

  TORCH_OPS_DEVICE static Words exchange(int part, const Word (&words)[N]) {
    __shared__ Words tiles[kParts][kBlockThreads];
#pragma unroll
    for (int i = 0; i < N; ++i) reinterpret_cast<Word*>(tiles[part])[fetched(i)] = words[i];
    __syncwarp();
    return tiles[part][this_thread()];
  }
};

template <class Word, int N, class Index, bool kExchanges = false, int kParts>
void permute_parts(const StridedAxes& axes, const Cut<kParts>& cut, const void* source,
                   void* target) {
  const Permute<Word, N, kParts, Index, kExchanges> body(axes, cut, source, target);
  launch_blocks(body.blocks(), body);
}

// How many cache lines a warp's first load touches, if its threads are `step` words of the target
// apart. The cache serves one a cycle.
int64_t lines_in_a_load(const StridedAxes& axes, int64_t word_bytes, int64_t step) {
  constexpr int64_t kLineBytes = 128;
  std::array<int64_t, kWarpThreads> lines;
  for (int lane = 0; lane < kWarpThreads; ++lane) {
    lines[lane] = axes.address(lane * step) * word_bytes / kLineBytes;
  }
  std::ranges::sort(lines);
  return std::unique(lines.begin(), lines.end()) - lines.begin();
}

// An exchange takes about two cycles for each load.
bool exchange_pays(const StridedAxes& axes, int64_t word_bytes) {
  return lines_in_a_load(axes, word_bytes, 1) + 2 <
         lines_in_a_load(axes, word_bytes, kAccessBytes / word_bytes);
}

void permute(StridedAxes axes, int64_t element_bytes, const void* source, void* target) {
  with_word(widen(source, element_bytes, axes), [&]<class Word>(Word) {
    constexpr int N = kPackSize<Word>;
    if (const auto cut = Cut<4>::best(axes, N); cut.is_even() && is_narrow(axes.count())) {
      if constexpr (sizeof(Word) <= 4) {
        if (takes(Strategy::exchanged, exchange_pays(axes, sizeof(Word)))) {
          announce(Strategy::exchanged);
          return permute_parts<Word, N, int32_t, true>(axes, cut, source, target);
        }
      }
      if (takes(Strategy::packed)) {
        announce(Strategy::packed);
        return permute_parts<Word, N, int32_t>(axes, cut, source, target);
      }
    }
    announce(Strategy::unpacked);
    // A word to a store, so more parts to have as many bytes in flight.
    with_index(is_narrow(axes.count()), [&]<class Index>(Index) {
      constexpr int kParts = N == 1 ? 4 : 8;
      permute_parts<Word, 1, Index>(axes, Cut<kParts>::best(axes, 1), source, target);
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
