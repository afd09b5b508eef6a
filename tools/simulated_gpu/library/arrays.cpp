#include "tools/simulated_gpu/library/arrays.h"

#include <list>
#include <mutex>

#include "tools/simulated_gpu/gpu.h"

namespace simulated_gpu {

using namespace torch_ops;

namespace {

// Opens arrays to kernels, and closes them, in the stream's order. So a graph's replay does too.
class OpenArrays {
 public:
  explicit OpenArrays(std::initializer_list<Array> arrays) {
    enqueue(stream_, [buffers = buffers_, arrays = std::vector(arrays)] {
      for (const auto& [role, name, data, bytes] : arrays) {
        if (data != nullptr) buffers->emplace_back(name, role, data, bytes);
      }
    });
  }
  OpenArrays(const OpenArrays&) = delete;

  ~OpenArrays() {
    enqueue(stream_, [buffers = buffers_] { buffers->clear(); });
  }

 private:
  cudaStream_t stream_ = cuda::current_stream();
  std::shared_ptr<std::list<ptx::Buffer>> buffers_ = std::make_shared<std::list<ptx::Buffer>>();
};

struct OpenScratch {
  cuda::Allocation memory;
  OpenArrays open;

  OpenScratch(cuda::Allocation given, int64_t bytes)
      : memory(std::move(given)), open{{ptx::Role::scratch, "scratch", memory.get(), bytes}} {}
};

std::map<void*, OpenScratch> open_scratch;

}  // namespace

void with_arrays(std::initializer_list<Array> arrays, const std::function<void()>& call) {
  static std::mutex turn;
  const std::scoped_lock lock(turn);
  const OpenArrays open(arrays);
  call();
  cuda::check_status(enqueue(cuda::current_stream(), ptx::check_outputs));
}

cuda::Allocation as_scratch(cuda::Allocation memory, int64_t bytes) {
  if (memory == nullptr) return memory;
  void* const start = memory.get();
  open_scratch.try_emplace(start, std::move(memory), bytes);
  return {start, [](void* released) { open_scratch.erase(released); }};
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

}  // namespace simulated_gpu
