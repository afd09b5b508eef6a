// The kernels that follow saved offsets. Neighbouring outputs point at unrelated cells, so a thread
// takes one.
#include "cuda/pool/batches.h"
#include "cuda/pool/offsets.h"
#include "cuda/runtime/entry_points.h"
#include "cuda/runtime/launch.h"
#include "cuda/simd/elements.h"

namespace torch_ops::cuda {
namespace {

template <class Index>
struct Winners {
  PoolShape<Index> shape;
  Offsets<const void> offsets;

  Winners(const PoolGeometry& geometry, const void* data)
      : shape(geometry), offsets(geometry, data) {}

  // Finds the input cell that an output's offset names. False if there is none.
  TORCH_OPS_DEVICE bool find(Index output, Site<Index>& cell) const {
    const Index offset = offsets.read(output);
    cell = shape.output_site(output);
    return offset >= 0 && shape.move_to_cell(cell, shape.box(cell), offset);
  }
};

template <class T, class Index>
struct Select {
  Winners<Index> winners;
  const T* input;
  T* output;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    Site<Index> cell;
    output[item] = winners.find(item, cell) ? input[winners.shape.input_element(cell)] : T{};
  }
};

template <class Index>
struct PlaneIndices {
  Winners<Index> winners;
  int64_t* indices;

  TORCH_OPS_DEVICE void operator()(Index item) const {
    const Index height = winners.shape.height.input.divisor;
    const Index width = winners.shape.width.input.divisor;
    Site<Index> cell;
    indices[item] = winners.find(item, cell) ? (cell.z * height + cell.y) * width + cell.x : -1;
  }
};

}  // namespace

void window_select(const PoolGeometry& geometry, Element element, const void* input,
                   const void* offsets, void* output) {
  with_float(element, [&]<class T>(T) {
    with_index(is_narrow(geometry), [&]<class Index>(Index) {
      launch(geometry.output_size(),
             Select<T, Index>{
                 {geometry, offsets}, static_cast<const T*>(input), static_cast<T*>(output)});
    });
  });
}

void window_indices(const PoolGeometry& geometry, const void* offsets, int64_t* indices) {
  with_index(is_narrow(geometry), [&]<class Index>(Index) {
    launch(geometry.output_size(), PlaneIndices<Index>{{geometry, offsets}, indices});
  });
}

}  // namespace torch_ops::cuda
