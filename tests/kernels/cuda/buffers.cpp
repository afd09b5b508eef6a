#include "tests/kernels/cuda/buffers.h"

#include <list>
#include <mutex>

namespace tests {

using namespace torch_ops;

int64_t faults_seen = 0;

void with_arrays(std::initializer_list<Array> arrays, const std::function<void()>& call) {
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  std::list<ptx::Buffer> buffers;
  for (const auto& [role, name, data, bytes] : arrays) {
    if (data != nullptr) buffers.emplace_back(name, role, data, bytes);
  }
  try {
    call();
    ptx::check_outputs();
  } catch (const ptx::Fault&) {
    ++faults_seen;
    throw;
  }
}

int64_t bytes_of(Element element) {
  using enum Element;
  if (element == uint8 || element == int8) return 1;
  if (element == float16 || element == bfloat16 || element == int16) return 2;
  return element == float32 || element == int32 ? 4 : 8;
}

int64_t offset_bytes(const PoolGeometry& g) {
  return g.output_size() * (has_byte_offsets(g) ? 1 : 4);
}

int64_t params_size(const GatherGeometry& g) {
  int64_t last = (g.index.columns - 1) * g.index.column_stride;
  for (const StridedAxes& axes : {g.batch, g.outer, g.index.axes, g.slice}) {
    if (axes.count() == 0) return 0;
    last += axes.address(axes.count() - 1);
  }
  return last + 1;
}

int64_t result_size(const GatherGeometry& g) {
  return g.tables() * g.slices() * g.slice.count();
}

int64_t bins_size(const GatherGeometry& g) {
  return g.tables() * g.index.bins() * g.slice.count();
}

int64_t offset_bytes(const GatherGeometry& g) {
  return g.batch.count() * (g.bags + 1) * 8;
}

int64_t index_bytes(const GatherGeometry& g) {
  return g.batch.count() * g.lookups * g.index.axes.rank * bytes_of(g.index.type);
}

}  // namespace tests
