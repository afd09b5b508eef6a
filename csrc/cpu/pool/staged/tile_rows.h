// Which rows of an array a tile covers, and where each goes in the tile's buffer.
#pragma once

#include <span>
#include <vector>

#include "cpu/pool/staged/tile_plan.h"

namespace torch_ops::cpu {

enum class Side : uint8_t { input, output };

class TileRows {
 public:
  struct Row {
    int64_t in_array;  // relative to origin
    int64_t in_buffer;
  };

  // A side that is read covers all the layout's cells, and one that is written only those computed.
  TileRows(const PoolGeometry& geometry, const TilePlan& plan, Side side, bool is_read);
  TileRows(const TileRows&) = delete;
  TileRows& operator=(const TileRows&) = delete;
  ~TileRows();

  void move_to(const Tile& tile);

  // The same for every tile.
  int64_t array_size;
  int64_t channels;
  int64_t ways;       // phases along a row
  int64_t way_pitch;  // between those phases in the buffer
  int64_t cells;      // along a row, per phase

  // The current tile.
  int64_t origin = 0;  // in the array; outside it if the tile starts in the padding
  Range real_pixels;   // of the `ways * cells` along a row
  std::span<const Row> real_rows;
  std::span<const int64_t> padding_rows;

 private:
  // The rows of any tile that the borders cut in this way. Few ways occur, so they are kept.
  struct Listing {
    int64_t planes = 0;
    Range real_depth;
    Range real_height;
    std::vector<Row> real_rows;
    std::vector<int64_t> padding_rows;
  };
  static constexpr int kListings = 9;

  void list_rows(Listing& listing) const;

  const TilePlan& plan_;
  bool is_read_;
  bool skips_;  // the rows that no window reads
  int64_t array_planes_;
  int64_t sizes_[kPoolAxes];
  int64_t phases_[kPoolAxes];
  int64_t spans_[kPoolAxes];  // positions that a tile covers
  Listing listings_[kListings];
  int64_t listed_ = 0;
};

}  // namespace torch_ops::cpu
