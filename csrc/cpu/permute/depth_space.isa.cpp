// Depth and space. Both directions run the same loops, and differ only in which side is written.
//
//   permuted a channels-last depth pixel of few channels fits in registers: pixel_permutation.h
//   runs     channels-last DCR keeps runs of block width * channels together: copy them
//   zipped   a channels-first space row interleaves several depth rows, and a channels-last CRD
//            depth pixel interleaves the pixels of its block: zip.h
//   tabled   anything else: element by element, through a table of offsets
#include "cpu/permute/loops.isa.h"
#include "cpu/permute/pixels.isa.h"
#include "cpu/permute/zip.isa.h"
#include "cpu/runtime/copy.isa.h"
#include "cpu/runtime/entry_points.isa.h"
#include "cpu/runtime/scratch.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {
namespace {

template <bool kToSpace, class Word>
class Rearrangement {
 public:
  Rearrangement(const BlockGeometry& geometry, const void* from, void* to)
      : geometry_(geometry),
        steps_(geometry),
        from_(static_cast<const Word*>(from)),
        to_(static_cast<Word*>(to)) {}

  void run() const {
    const BlockGeometry& g = geometry_;
    if (!g.channels_last && g.blocks[2] == 1) return copy_rows();
#ifdef __AVX512F__
    if constexpr (sizeof(Word) % 2 == 0) {
      if (PixelPermutation<kToSpace, Word>::fits(g)) {
        return for_each_row(depth_rows(steps_), PixelPermutation<kToSpace, Word>(g, steps_));
      }
    }
#endif
    if (g.channels_last && (g.block_major || g.channels == 1 || g.block_cells() == 1))
      return copy_runs();
    if (!(g.channels_last ? zip_pixels() : zip_rows())) follow_table();
  }

 private:
  // Calls body(from, to, pixels) on each piece of each row.
  template <class Body>
  void for_each_row(const Loops& loops, const Body& body) const {
    loops.for_each_row(steps_.pixel[2], [body, from = from_, to = to_](int64_t depth, int64_t space,
                                                                       int64_t pixels) {
      body(from + (kToSpace ? depth : space), to + (kToSpace ? space : depth), pixels);
    });
  }

  void copy_rows() const {
    for_each_row(space_rows(geometry_, steps_), [](const Word* from, Word* to, int64_t pixels) {
      std::memcpy(to, from, pixels * sizeof(Word));
    });
  }

  void copy_runs() const {
    const Loops::Loop row = steps_.pixel[2];
    constexpr auto kBytes = static_cast<int64_t>(sizeof(Word));
    const int64_t from_step = (kToSpace ? row.depth_step : row.space_step) * kBytes;
    const int64_t to_step = (kToSpace ? row.space_step : row.depth_step) * kBytes;
    const int64_t ahead =
        round_up(kStreamAhead, row.space_step * kBytes) / (row.space_step * kBytes) * from_step;
    with_copier(row.space_step * kBytes, [&](auto copy) {
      for_each_row(space_rows(geometry_, steps_), [=](const Word* from, Word* to, int64_t pixels) {
        for (int64_t i = 0; i < pixels; ++i) {
          char* const target = reinterpret_cast<char*>(to) + i * to_step;
          if (copy.kIsShort) prefetch(target, kStreamAhead);
          copy(target, reinterpret_cast<const char*>(from) + i * from_step, ahead);
        }
      });
    });
  }

  bool zip_rows() const {
    const int64_t ways = geometry_.blocks[2];
    return with_zipper<Word>(ways, Loops::shortest_piece(steps_.pixel[2]), [&](auto zipper) {
      const Scratch<int64_t> starts(ways);
      for (int64_t way = 0; way < ways; ++way) starts[way] = way * steps_.block[2].depth_step;
      for_each_row(space_rows(geometry_, steps_),
                   [zipper, streams = starts.data()](const Word* from, Word* to, int64_t pixels) {
                     zipper.template run<kToSpace>(from, to, streams, pixels);
                   });
    });
  }

  bool zip_pixels() const {
    const int64_t ways = geometry_.block_cells();
    const int64_t channels = geometry_.channels;
    const Loops::Loop row = steps_.pixel[2];
    const int64_t from_step = kToSpace ? row.depth_step : row.space_step;
    const int64_t to_step = kToSpace ? row.space_step : row.depth_step;
    const Scratch<int64_t> starts(ways);
    for (int64_t way = 0; way < ways; ++way) starts[way] = space_offset(steps_, way);
    if constexpr (sizeof(Word) <= 4) {
      if (channels == 3 && ways >= 4) {
        for_each_row(depth_rows(steps_),
                     [=, streams = starts.data()](const Word* from, Word* to, int64_t pixels) {
                       for (int64_t i = 1; i < pixels; ++i, from += from_step, to += to_step) {
                         zip_triples<!kToSpace>(from, to, streams, ways);
                       }
                       // No pixel follows the last, so it is moved exactly.
                       for (int64_t i = 0; i < 3 * ways; ++i) {
                         const int64_t in_space = streams[i / 3] + i % 3;
                         const int64_t in_depth = i % 3 * ways + i / 3;
                         store(to + (kToSpace ? in_space : in_depth),
                               load<Word>(from + (kToSpace ? in_depth : in_space)));
                       }
                     });
        return true;
      }
    }
    return with_zipper<Word>(ways, channels, [&](auto zipper) {
      for_each_row(depth_rows(steps_), [=, streams = starts.data()](const Word* from, Word* to,
                                                                    int64_t pixels) {
        for (int64_t i = 0; i < pixels; ++i) {
          zipper.template run<!kToSpace>(from + i * from_step, to + i * to_step, streams, channels);
        }
      });
    });
  }

  // The table holds the depth offsets of a few pixels' worth of a space row.
  void follow_table() const {
    constexpr int64_t kTableElements = 256;
    const Loops::Loop row = steps_.pixel[2];
    const int64_t lanes = geometry_.channels_last ? geometry_.channels : 1;
    const int64_t tabled_pixels = least(ceil_div(kTableElements, row.space_step), row.count);
    const Scratch<int64_t> offsets(tabled_pixels * row.space_step);
    int64_t* entry = offsets.data();
    for (int64_t pixel = 0; pixel < tabled_pixels; ++pixel) {
      for (int64_t cell = 0; cell < geometry_.blocks[2]; ++cell) {
        for (int64_t lane = 0; lane < lanes; ++lane) {
          *entry++ = pixel * row.depth_step + cell * steps_.block[2].depth_step +
                     lane * steps_.channel.depth_step;
        }
      }
    }
    for_each_row(space_rows(geometry_, steps_), [=, table = offsets.data()](
                                                    const Word* from, Word* to, int64_t pixels) {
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
          unrolled<kUnroll>([&](auto j) TORCH_OPS_LAMBDA_INLINE { move(i + j); });
        }
        for (; i < count; ++i) move(i);
      }
    });
  }

  const BlockGeometry& geometry_;
  Steps steps_;
  const Word* from_;
  Word* to_;
};

struct TwoWords {
  uint64_t words[2];
};

template <bool kToSpace>
void rearrange(const BlockGeometry& geometry, int64_t element_bytes, const void* from, void* to) {
  [&]<class... Word>(Word...) {
    ((element_bytes == sizeof(Word) ? Rearrangement<kToSpace, Word>(geometry, from, to).run()
                                    : void()),
     ...);
  }(uint8_t(), uint16_t(), uint32_t(), uint64_t(), TwoWords());
}

}  // namespace

void depth_to_space(const BlockGeometry& geometry, int64_t element_bytes, const void* depth,
                    void* space) {
  rearrange<true>(geometry, element_bytes, depth, space);
}

void space_to_depth(const BlockGeometry& geometry, int64_t element_bytes, const void* space,
                    void* depth) {
  rearrange<false>(geometry, element_bytes, space, depth);
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
