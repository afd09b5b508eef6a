// The staged strategy: for channels-first, for few channels, and for windows large enough to be
// worth taking one axis at a time. tile_plan.h explains it.
#pragma once

#include "cpu/kernels/reductions.h"
#include "cpu/kernels/scratch.h"
#include "cpu/kernels/staging.h"
#include "cpu/parallel.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

// A buffer that passes run over. It starts as zeros so that even its garbage is defined.
template <class Lane>
struct TileBuffer : Scratch<Lane> {
  explicit TileBuffer(int64_t size) : Scratch<Lane>(size) {
    if (size > 0) std::memset(this->data(), 0, size * sizeof(Lane));
  }
};

// The reduction's note for each output cell of a tile, laid out like one phase of its buffer.
template <class Reduction>
class TileNotes {
  using Note = typename Reduction::Note;
  using Notes = Vec<Note>;

 public:
  TileNotes(const PoolGeometry& geometry, const TileLayout& layout, bool wanted)
      : geometry_(geometry),
        layout_(layout),
        size_(wanted ? layout.phase_pitch + kPassVectors * kLanes<Note> : 0),
        notes_(size_),
        row_(wanted ? layout.row_pitch + kLanes<Note> : 0) {
    for (int64_t i = 0; i < size_; i += kLanes<Note>) store(&notes_[i], splat<Notes>(1));
    for (int a = 0; wanted && a < kPoolAxes; ++a) {
      const PoolAxis& axis = geometry.axes[a];
      uncut_[a] = {ceil_div(axis.pad_before, axis.stride),
                   floor_div(axis.input + axis.pad_before - axis.extent(), axis.stride) + 1};
    }
  }

  // Tiles whose windows no border cuts all have the same notes.
  const Note* for_tile(const Tile& tile) {
    if (size_ == 0) return nullptr;
    bool same = is_filled_;
    for (int a = 0; a < kPoolAxes; ++a) {
      const Range windows =
          Range{tile.cell[a], tile.cell[a] + layout_.cells[a]}.clipped(geometry_.axes[a].output);
      const bool is_uncut = windows.begin >= uncut_[a].begin && windows.end <= uncut_[a].end;
      const int64_t key = is_uncut ? INT64_MIN : tile.cell[a];
      same = same && key == keys_[a];
      keys_[a] = key;
    }
    if (!same) fill(tile);
    return notes_.data();
  }

 private:
  // Cells outside the output take the nearest window's note, which is harmless.
  Note note(const Tile& tile, int axis, int64_t cell) const {
    const int64_t last = geometry_.axes[axis].output - 1;
    return Reduction::note(geometry_, axis, least(greatest(tile.cell[axis] + cell, 0), last));
  }

  void fill(const Tile& tile) {
    const int64_t pitch = layout_.row_pitch;
    if (!is_filled_ || keys_[2] != row_key_) {
      for (int64_t w = 0, i = 0; i < pitch + kLanes<Note>; ++w) {
        const Note value = note(tile, 2, w);
        for (const int64_t end = least(i + layout_.lanes, pitch + kLanes<Note>); i < end; ++i) {
          row_[i] = value;
        }
      }
    }
    is_filled_ = true;
    row_key_ = keys_[2];
    Note* to = notes_.data();
    for (int64_t plane = 0; plane < layout_.planes; ++plane) {
      for (int64_t d = 0; d < layout_.cells[0]; ++d) {
        for (int64_t h = 0; h < layout_.cells[1]; ++h, to += pitch) {
          const auto outer = splat<Notes>(Reduction::join(note(tile, 0, d), note(tile, 1, h)));
          for (int64_t i = 0; i < pitch; i += kLanes<Note>) {
            store(to + i, Reduction::join(outer, load<Notes>(&row_[i])));
          }
        }
      }
    }
  }

  const PoolGeometry& geometry_;
  const TileLayout& layout_;
  int64_t size_;
  Scratch<Note> notes_;
  Scratch<Note> row_;
  Range uncut_[kPoolAxes];
  int64_t keys_[kPoolAxes] = {};
  int64_t row_key_ = 0;
  bool is_filled_ = false;
};

// Where the next tile is, for prefetching. Runs body(tile, read ahead, write ahead) on each tile.
template <class Body>
TORCH_OPS_INLINE void for_each_tile(const TilePlan& plan, Range indices, TileRows& read,
                                    TileRows& written, const Body& body) {
  Tile next = plan.tile(indices.begin);
  for (int64_t index = indices.begin; index < indices.end; ++index) {
    const Tile tile = next;
    next = plan.tile(index + 1);
    read.move_to(plan.staged(tile));
    written.move_to(tile);
    body(tile, read.origin_of(plan.staged(next)) - read.origin, written.origin_of(next) - written.origin);
  }
}

// After the first pass, a cell's offset is its tap's plus the one that the earlier pass left there.
// The last pass gets `notes`.
template <bool kFirst, class Reduction, class Lane>
void reduce_pass(const Reduction& reduction, const TilePlan& plan, const Pass& pass, Lane* values,
                 IntFor<Lane>* offsets, const typename Reduction::Note* notes) {
  using V = Vec<Lane>;
  using Ints = IntsFor<V>;
  constexpr int N = kLanes<Lane>;
  const Tap* const first = plan.taps.data() + pass.taps.begin;
  const Tap* const last = plan.taps.data() + pass.taps.end;
  const int64_t length = pass.length;
  const int64_t cells_added = plan.cells_added;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    const auto cell = [&](Tap tap, int v) TORCH_OPS_LAMBDA_INLINE {
      const int64_t at = i + tap.distance + v * N;
      Cell<V> result{load<V>(values + at), splat<Ints>(tap.offset)};
      if constexpr (!kFirst) result.offset += load<Ints>(offsets + at);
      return result;
    };
    Cell<V> totals[kPassVectors];
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { totals[v] = cell(*first, v); });
    for (const Tap* tap = first + 1; tap != last; ++tap) {
      unrolled<kPassVectors>(
          [&](auto v) TORCH_OPS_LAMBDA_INLINE { reduction.add(totals[v], cell(*tap, v)); });
    }
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
      const int64_t at = i + v * N;
      if (Reduction::kUsesNotes && notes != nullptr) {
        reduction.finish(totals[v], load<Vec<typename Reduction::Note>>(notes + at), cells_added);
      }
      store(values + at, totals[v].value);
      if constexpr (Reduction::kTracksOffsets) store(offsets + at, totals[v].offset);
    });
  }
}

template <class Reduction>
void pool_staged(const Reduction& reduction, const PoolGeometry& geometry, const TilePlan& plan,
                 const PoolArrays<typename Reduction::Stored>& arrays) {
  using Lane = typename Reduction::Lane;
  constexpr bool kTracks = Reduction::kTracksOffsets;
  parallel_for(plan.tile_count(), plan.buffer_size, [&](Range indices) {
    TileRows input(geometry, plan, Side::input, /*is_read=*/true);
    TileRows output(geometry, plan, Side::output, /*is_read=*/false);
    TileNotes<Reduction> notes(geometry, plan.layout, Reduction::kUsesNotes);
    const TileBuffer<Lane> values(plan.buffer_size);
    const TileBuffer<IntFor<Lane>> offsets(kTracks ? plan.buffer_size : 0);

    for_each_tile(plan, indices, input, output, [&](const Tile& tile, int64_t in_ahead, int64_t out_ahead) {
      stage(input, arrays.input, values.data(), reduction.neutral(), in_ahead);
      for (const Pass& pass : plan.passes) {
        const auto* last_notes = &pass == &plan.passes.back() ? notes.for_tile(tile) : nullptr;
        if (!kTracks || &pass == &plan.passes.front()) {
          reduce_pass<true>(reduction, plan, pass, values.data(), offsets.data(), last_notes);
        } else if constexpr (kTracks) {
          reduce_pass<false>(reduction, plan, pass, values.data(), offsets.data(), last_notes);
        }
      }
      unstage_output(output, values.data(), arrays.output, out_ahead);
      if constexpr (kTracks) {
        arrays.offsets.visit([&](auto* to) { unstage_output(output, offsets.data(), to, out_ahead); });
      }
    });
  });
}

// Sums the gradients of the windows that read each cell, or with kSelects, that chose it.
template <bool kSelects, class Lane>
void spread_pass(const TilePlan& plan, const Pass& pass, Lane* buffer, const IntFor<Lane>* offsets) {
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const std::span taps(plan.taps.data() + pass.taps.begin, pass.taps.size());
  const Lane* const source = buffer + pass.source;
  Lane* const target = buffer + pass.target;
  const int64_t length = pass.length;

  for (int64_t i = 0; i < length; i += kPassVectors * N) {
    V totals[kPassVectors] = {};
    for (const Tap tap : taps) {
      unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE {
        const int64_t at = i + tap.distance + v * N;
        V grad = load<V>(source + at);
        if constexpr (kSelects) grad = load<IntsFor<V>>(offsets + at) == tap.offset ? grad : V{};
        totals[v] += grad;
      });
    }
    unrolled<kPassVectors>([&](auto v) TORCH_OPS_LAMBDA_INLINE { store(target + i + v * N, totals[v]); });
  }
}

template <bool kSelects, class Stored>
void adjoint_staged(const PoolGeometry& geometry, const TilePlan& plan,
                    const AdjointArrays<Stored>& arrays) {
  using Lane = Compute<Stored>;
  using V = Vec<Lane>;
  constexpr int N = kLanes<Lane>;
  const int64_t staged_size = plan.layout.phase_pitch;
  parallel_for(plan.tile_count(), plan.buffer_size, [&](Range indices) {
    TileRows output(geometry, plan, Side::output, /*is_read=*/true);
    TileRows input(geometry, plan, Side::input, /*is_read=*/false);
    TileNotes<Mean<Stored>> divisors(geometry, plan.layout, !kSelects);
    const TileBuffer<Lane> buffer(plan.buffer_size);
    const TileBuffer<IntFor<Lane>> offsets(kSelects ? staged_size + kPassVectors * N : 0);

    for_each_tile(plan, indices, output, input, [&](const Tile& tile, int64_t out_ahead, int64_t in_ahead) {
      stage(output, arrays.grad, buffer.data(), Lane(0), out_ahead);
      if constexpr (kSelects) {
        stage(output, arrays.offsets, offsets.data(), IntFor<Lane>(0), out_ahead);
      } else {
        const Lane* divisor = divisors.for_tile(plan.staged(tile));
        Lane* const grads = buffer.data();
        for (int64_t i = 0; i < staged_size; i += N) {
          store(grads + i, load<V>(grads + i) / load<V>(divisor + i));
        }
      }
      for (const Pass& pass : plan.passes) spread_pass<kSelects>(plan, pass, buffer.data(), offsets.data());
      unstage(input, buffer.data() + plan.result_start, arrays.grad_input, in_ahead);
    });
  });
}

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
