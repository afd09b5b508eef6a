// Depth and space. Both directions run the same loops, and differ only in which side is written.
//
//   copied   runs stay together: whole rows, or in channels-last DCR, block width * channels
//   zipped   a channels-first space row interleaves several depth rows, and a channels-last CRD
//            depth pixel interleaves the pixels of its block: zip.isa.h
//   tabled   anything else: element by element, through a table of addresses
#include "core/strategy.h"
#include "cpu/permute/rearrangement.h"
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
  const int64_t length = by_pixel ? g.channels : job.shortest_piece(job.row());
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

// The table holds the depth addresses of a few pixels' worth of a space row.
template <bool kToSpace, class Word>
void follow_table(const Rearrangement& job, Rearrangement::Rows rows, const int64_t* table,
                  int64_t tabled_pixels) {
  job.for_each<Word>(rows, [=, row = job.along(rows)](const Word* from, Word* to, int64_t pixels) {
    for (int64_t pixel = 0; pixel < pixels; pixel += tabled_pixels) {
      const Word* const source = from + pixel * (kToSpace ? row.depth_step : row.space_step);
      Word* const target = to + pixel * (kToSpace ? row.space_step : row.depth_step);
      const int64_t count = least(tabled_pixels, pixels - pixel) * row.space_step;
      const auto move = [&](int64_t i) TORCH_OPS_LAMBDA_INLINE {
        store(target + (kToSpace ? i : table[i]), load<Word>(source + (kToSpace ? table[i] : i)));
      };
      constexpr int kUnroll = 8;
      int64_t i = 0;
      for (; i + kUnroll <= count; i += kUnroll) {
        prefetch(source + (kToSpace ? table[i] : i), kStreamAhead);
        prefetch(target + (kToSpace ? i : table[i]), kStreamAhead);
        TORCH_OPS_UNROLL for (int j = 0; j < kUnroll; ++j) move(i + j);
      }
      for (; i < count; ++i) move(i);
    }
  });
}

// Whether a row is too short to be worth a call, and a table can hold a whole plane.
bool has_small_planes(const Rearrangement& job) {
  constexpr int64_t kShortRow = 8, kShortSpaceRow = 40, kSmallPlane = 2048;
  return !job.geometry.channels_last && job.row().count < kShortRow &&
         job.row().count * job.row().space_step < kShortSpaceRow &&
         job.channel.space_step <= kSmallPlane;
}

void move_by_table(const Rearrangement& job) {
  announce(Strategy::tabled);
  constexpr int64_t kTableElements = 256;
  const Rearrangement::Rows rows = has_small_planes(job) ? of_channels : of_space;
  const Loop row = job.along(rows);
  const int64_t pixels = least(ceil_div(kTableElements, row.space_step), row.count);
  const Scratch<int64_t> table(pixels * row.space_step);
  // From the innermost loop outwards, each repeats what the table has so far.
  int64_t size = 1;
  table[0] = 0;
  const auto repeat = [&](const Loop& loop) {
    for (int64_t i = size; i < size * loop.count; ++i) table[i] = table[i - size] + loop.depth_step;
    size *= loop.count;
  };
  if (job.geometry.channels_last) repeat(job.channel);
  if (rows == of_space) repeat(job.block[2]);
  for (int a = kBlockAxes - 1; a >= 0 && rows == of_channels; --a) {
    repeat(job.block[a]);
    repeat(job.pixel[a]);
  }
  repeat({pixels, row.depth_step});
  with_word(job.element_bytes, [&]<class Word>(Word) {
    (job.to_space ? follow_table<true, Word> : follow_table<false, Word>)(job, rows, table.data(),
                                                                          pixels);
  });
}

void rearrange(const Rearrangement& job) {
  const BlockGeometry& g = job.geometry;
  const bool has_runs =
      g.channels_last ? g.block_major || g.channels == 1 || g.block_cells() == 1 : g.blocks[2] == 1;
  if (has_runs && takes(Strategy::copied, !has_small_planes(job)))
    return g.channels_last && g.block_cells() > 1 ? copy_runs(job) : copy_rows(job);

  bool is_done = false;
  if (!has_runs && takes(Strategy::zipped, !has_small_planes(job))) {
    with_word(job.element_bytes, [&]<class Word>(Word) {
      if constexpr (std::is_integral_v<Word>) is_done = zip<Word>(job);
    });
  }
  if (!is_done) move_by_table(job);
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
