// Depth and space. Both directions run the same loops, and differ only in which side is written.
//
//   copied   runs stay together: whole rows, or in channels-last DCR, block width * channels
//   zipped   a channels-first space row interleaves several depth rows, and a channels-last CRD
//            depth pixel interleaves the pixels of its block: zip.isa.h
//   tabled   anything else, and short rows: by a table of shuffles, or of addresses
#include "core/strategy.h"
#include "cpu/permute/rearrangement.h"
#include "cpu/permute/tabled.isa.h"
#include "cpu/permute/zip.isa.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/scratch.isa.h"
#include "cpu/simd/words.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

namespace {

using enum Rearrangement::Rows;

void copy_rows(const Rearrangement& job) {
  announce(Strategy::copied);
  job.for_each<char>(of_space, [bytes = job.row().space_step * job.element_bytes](
                                   const char* from, char* to, int64_t pixels) {
    std::memcpy(to, from, pixels * bytes);
  });
}

void copy_runs(const Rearrangement& job) {
  announce(Strategy::copied);
  const int64_t run_bytes = job.row().space_step * job.element_bytes;
  const int64_t from_step = job.from_step(job.row()) * job.element_bytes;
  const int64_t to_step = job.to_step(job.row()) * job.element_bytes;
  const int64_t ahead = ceil_div(kStreamAhead, run_bytes) * from_step;
  with_copier(run_bytes, [&](auto copy) {
    job.for_each<char>(of_space, [=](const char* from, char* to, int64_t pixels) {
      for (int64_t i = 0; i < pixels; ++i) {
        if (copy.kIsShort) prefetch(to + i * to_step, kStreamAhead);
        copy(to + i * to_step, from + i * from_step, ahead);
      }
    });
  });
}

// False if no zipper fits.
template <class Word>
bool zip(const Rearrangement& job) {
  const BlockGeometry& g = job.geometry;
  const bool by_pixel = g.channels_last;
  const int64_t ways = by_pixel ? g.block_cells() : g.blocks[2];
  const int64_t length = by_pixel ? g.channels : job.shortest_piece();
  const Zipper<Word> zipper = job.to_space != by_pixel
                                  ? widest_zipper<true, Word>(ways, length, by_pixel)
                                  : widest_zipper<false, Word>(ways, length, by_pixel);
  if (zipper == nullptr) return false;

  announce(Strategy::zipped);
  const Scratch<int64_t> starts(ways);
  for (int64_t way = 0; way < ways; ++way) {
    starts[way] = by_pixel ? job.space_address(way) : way * job.block[2].depth_step;
  }
  const Streams streams{starts.data(), ways, job.from_step(job.row()), job.to_step(job.row())};
  job.for_each<Word>(
      by_pixel ? of_depth : of_space, [=, &streams](const Word* from, Word* to, int64_t pixels) {
        by_pixel ? zipper(from, to, streams, length, pixels) : zipper(from, to, streams, pixels, 1);
      });
  return true;
}

// Whether the others would move only a small part of a vector at a time, and a table can do better.
template <class Word>
bool suits_table(const Rearrangement& job, bool has_runs) {
  constexpr int64_t kLeastBytes = 128 << 10, kShortRow = 8, kShortSpaceRow = 40;
  constexpr int N = kPermutedLanes<Word>;
  const BlockGeometry& g = job.geometry;
  const Loop& row = job.row();
  const bool repays = job.batch.count * job.batch.space_step * job.element_bytes >= kLeastBytes;
  if (g.channels_last) return repays && has_runs && g.block_cells() > 1 && 8 * row.space_step <= N;
  // Here a table's step would serve only a lane or two, and a zipper has tiles of 8 by 8.
  if (g.blocks[2] >= 8 && row.count >= 8 && 2 * g.blocks[2] >= N) return false;
  if (row.count < kShortRow && row.count * row.space_step < kShortSpaceRow) return true;
  // Between 4 and 8 ways, a zipper's tiles are 4 by 4.
  const bool has_small_tiles = N > 16 && g.blocks[2] > 4 && g.blocks[2] < 8;
  return repays && !has_runs && (row.count < N || has_small_tiles);
}

void rearrange(const Rearrangement& job) {
  const BlockGeometry& g = job.geometry;
  const bool has_runs =
      g.channels_last ? g.block_major || g.channels == 1 || g.block_cells() == 1 : g.blocks[2] == 1;
  with_word(job.element_bytes, [&]<class Word>(Word) {
    const bool is_best = !suits_table<Word>(job, has_runs);
    if (has_runs && takes(Strategy::copied, is_best))
      return g.channels_last && g.block_cells() > 1 ? copy_runs(job) : copy_rows(job);
    if constexpr (std::is_integral_v<Word>) {
      if (!has_runs && takes(Strategy::zipped, is_best) && zip<Word>(job)) return;
    }
    move_by_table<Word>(job);
  });
}

}  // namespace

void depth_to_space(const BlockGeometry& geometry, int64_t element_bytes, const void* depth,
                    void* space) {
  rearrange({geometry, element_bytes, /*to_space=*/true, depth, space});
}

void space_to_depth(const BlockGeometry& geometry, int64_t element_bytes, const void* space,
                    void* depth) {
  rearrange({geometry, element_bytes, /*to_space=*/false, space, depth});
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
