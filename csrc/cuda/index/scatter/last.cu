// In general, a first launch finds each bin's *owner*: the last lookup to name it. A maximum of
// integers is the same in any order. The result is then a gather of the owners' slices, and the
// adjoint is one too.
#include "cuda/index/indices.h"
#include "cuda/index/scatter/last_elements.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/simd/words.h"

namespace torch_ops::cuda {
namespace {

// The gathers that follow cost far more, so this does not trouble with 32-bit indices.
struct Claims {
  Indices<int64_t> indices;  // with strides in bins
  Divider<int64_t> lookups;
  int64_t bins;
  int64_t* owners;
  int64_t* owned;  // null to claim the bins, or else where to note which claims succeeded
  Alarm alarm;

  TORCH_OPS_DEVICE void operator()(int64_t place) const {
    const int64_t bin = indices.locate(Pack<int64_t, 1>{place})[0];
    int64_t entry = place;
    const int64_t lookup = peel(entry, lookups);
    if (owned != nullptr) {
      owned[place] = bin != IndexRule::kNowhere && owners[entry * bins + bin] == lookup
                         ? bin
                         : IndexRule::kNowhere;
    } else if (bin != IndexRule::kNowhere) {
      keep_greatest(owners + entry * bins + bin, lookup);
    } else {
      alarm.raise();
    }
  }
};

class Owners {
 public:
  Owners(const GatherGeometry& geometry, const void* indices, Alarm alarm)
      : count_(geometry.batch.count() * geometry.lookups),
        owners_(geometry.batch.count() * geometry.index.bins()),
        claims_{{geometry.index.in_bins(), indices},
                Divider<int64_t>(greatest(geometry.lookups, 1)),
                geometry.index.bins(),
                owners_.get(),
                /*owned=*/nullptr,
                alarm} {
    announce(Strategy::owners);
    fill_bytes(owners_.get(), IndexRule::kNowhere,
               geometry.batch.count() * claims_.bins * sizeof(int64_t));
    launch(count_, claims_);
  }

  const int64_t* of_bins() const { return owners_.get(); }

  // For each lookup, the bin that it owns.
  Scratch<int64_t> owned_bins() const {
    Scratch<int64_t> owned(count_);
    Claims claims = claims_;
    claims.owned = owned.get();
    launch(count_, claims);
    return owned;
  }

 private:
  int64_t count_;
  Scratch<int64_t> owners_;
  Claims claims_;
};

// In a large table, indices in no order would leave every tile scattered.
bool takes_tiles(const GatherGeometry& geometry) {
  return geometry.outer.count() == 1 && geometry.slice.count() == 1 && geometry.index.is_plain() &&
         takes(Strategy::tiles, geometry.indices_rise || geometry.index.bins() <= 2 * kTileCells);
}

}  // namespace

bool scatter_last(const GatherGeometry& geometry, int64_t element_bytes, const void* updates,
                  const void* indices, void* result, bool checks) {
  const int64_t bins = geometry.index.bins();
  if (element_bytes > 8 || !takes_tiles(geometry)) {
    return with_alarm(checks, [&](Alarm alarm) {
      gather(geometry.dense_gather(geometry.lookups, bins), element_bytes, updates,
             Owners(geometry, indices, alarm).of_bins(), result, /*checks=*/false, /*asserter=*/"");
    });
  }
  announce(Strategy::tiles);
  const auto fill = [&]<class Index>(const Tiles<Index>& tiles) {
    with_word<1, 8>(element_bytes, [&]<class Word>(Word) {
      launch_blocks(tiles.count,
                    FillTiles<Word, Index>{tiles, static_cast<const Word*>(updates),
                                           static_cast<Word*>(result),
                                           static_cast<Index>(geometry.tables() * bins)});
    });
  };
  return run_tiles(geometry, static_cast<const int64_t*>(indices), Losers{}, checks, fill);
}

void scatter_last_adjoint(const GatherGeometry& geometry, int64_t element_bytes, const void* grad,
                          const void* indices, void* grad_updates) {
  const int64_t bins = geometry.index.bins();
  if (element_bytes < 2 || element_bytes > 8 || !takes_tiles(geometry)) {
    gather(geometry.dense_gather(bins, geometry.lookups), element_bytes, grad,
           Owners(geometry, indices, Alarm{}).owned_bins().get(), grad_updates, /*checks=*/false,
           "");
    return;
  }
  announce(Strategy::tiles);
  const auto collect = [&]<class Index>(const Tiles<Index>& tiles) {
    with_word<2, 8>(element_bytes, [&]<class Word>(Word) {
      launch_blocks(tiles.count,
                    CollectTiles<Word, Index>{tiles, static_cast<const Word*>(grad),
                                              static_cast<Word*>(grad_updates),
                                              static_cast<Index>(geometry.tables() * bins)});
    });
  };
  run_tiles(geometry, static_cast<const int64_t*>(indices),
            Losers{static_cast<std::byte*>(grad_updates), static_cast<int32_t>(element_bytes)},
            /*checks=*/false, collect);
}

}  // namespace torch_ops::cuda
