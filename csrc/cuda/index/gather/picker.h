// What the gather kernels share: from indices to words, and on to the result.
#pragma once

#include "cuda/index/indices.h"
#include "cuda/runtime/launch.h"

namespace torch_ops::cuda {

inline constexpr int kWords = 4;  // that a thread of the tuned kernels moves at once, a block apart

// Lookups of one coordinate.
struct Picker {
  Indices<int32_t> indices;
  Alarm alarm;

  TORCH_OPS_DEVICE Pack<int64_t, kWords> read(const Pack<int32_t, kWords>& entries) const {
    Pack<int64_t, kWords> coordinates;
    indices.with_coordinates([&](const auto* all) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) coordinates[i] = read_only(all + entries[i]);
    });
    return coordinates;
  }

  TORCH_OPS_DEVICE Pack<int64_t, kWords> read_run(int32_t first) const {
    Pack<int64_t, kWords> coordinates;
    indices.with_coordinates([&](const auto* all) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) coordinates[i] = read_only(all + first + i);
    });
    return coordinates;
  }

  // As nearly all are. Then the rule, in 64 bits, has nothing to say.
  TORCH_OPS_DEVICE bool are_plain(const Pack<int64_t, kWords>& coordinates) const {
    bool all = true;
#pragma unroll
    for (int i = 0; i < kWords; ++i) all &= is_within(coordinates[i], indices.rule.axes.sizes[0]);
    return all;
  }

  // Each word is fetch(i, position), or zero if it has no position.
  template <class Word, class Fetch>
  TORCH_OPS_DEVICE void pick(const Pack<int64_t, kWords>& coordinates, Word (&words)[kWords],
                             const Fetch& fetch) const {
    const int64_t size = indices.rule.axes.sizes[0];
    if (are_plain(coordinates)) {
#pragma unroll
      for (int i = 0; i < kWords; ++i) words[i] = fetch(i, static_cast<int32_t>(coordinates[i]));
      return;
    }
    int64_t missed = 0;
    bool misses = false;
#pragma unroll
    for (int i = 0; i < kWords; ++i) {
      const auto position = static_cast<int32_t>(indices.rule.position(coordinates[i], size));
      if (position == IndexRule::kNowhere) missed = coordinates[i];
      misses |= position == IndexRule::kNowhere;
      words[i] = position == IndexRule::kNowhere ? Word{} : fetch(i, position);
    }
    if (!misses) return;
    alarm.raise();
    if (alarm.asserter.is_on()) alarm.asserter.stop_at_index(indices.rule, missed, size);
  }
};

template <class Word>
TORCH_OPS_DEVICE void store_words(const Word (&words)[kWords], int32_t first, int32_t end,
                                  Word* to) {
#pragma unroll
  for (int i = 0; i < kWords; ++i) {
    if (first + i * kBlockThreads < end) (to + first)[i * kBlockThreads] = words[i];
  }
}

}  // namespace torch_ops::cuda
