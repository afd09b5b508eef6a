// What nvcc's launch stubs call, and memsets and copies. A binary's kernels can run only if its PTX
// is in a file beside it, which PyTorch's is not.
#include <cxxabi.h>
#include <dlfcn.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "devices.h"
#include "errors.h"
#include "streams.h"
#include "tools/ptx/global_memory.h"
#include "tools/ptx/grid.h"
#include "tools/simulated_gpu/gpu.h"

namespace simulated_gpu {
namespace {

struct Binary {
  std::string ptx_path;
  bool has_ptx = std::filesystem::exists(ptx_path);
  std::unique_ptr<ptx::Source> source;

  ptx::Entry parse(const std::string& kernel) {
    if (!source)
      source = std::make_unique<ptx::Source>(
          (std::ostringstream() << std::ifstream(ptx_path).rdbuf()).str());
    return source->parse(kernel);
  }
};

struct Kernel {
  Binary* binary;
  const char* name;
  std::optional<ptx::Program> program;
};

// Kernels register themselves while their binary loads, perhaps before this one has.
struct Registry {
  std::map<std::string, Binary> binaries;
  std::map<const void*, Kernel> kernels;  // by their stubs on the host
  std::map<std::string, int64_t> launches;
};

Registry& registry() {
  static Registry state;
  return state;
}

std::vector<ptx::Counts> counts;
thread_local std::vector<std::pair<ptx::Launch, cudaStream_t>> configurations;

std::string demangled(const char* name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(name, nullptr, nullptr, nullptr), std::free);
  return text ? text.get() : name;
}

void run(const Kernel& kernel, const ptx::Launch& shape, std::span<const std::byte> parameters) {
  ++registry().launches[kernel.name];
  try {
    ptx::Counts counted = ptx::run_grid(*kernel.program, shape, parameters);
    counted.kernel = kernel.name;
    if (ptx::settings.counts) counts.push_back(std::move(counted));
  } catch (const ptx::Fault& fault) {
    throw ptx::Fault(fault.what() + (" of " + demangled(kernel.name)));
  }
}

cudaError_t launch(const void* stub, const ptx::Launch& shape, void** arguments,
                   cudaStream_t stream) {
  Kernel& kernel = registry().kernels.at(stub);
  if (device_of_stream(stream) != current_device())
    return refuse(cudaErrorInvalidResourceHandle, "a launch on another device's stream");
  if (std::strstr(kernel.name, "spin_kernel") != nullptr) {  // torch.cuda._sleep()
    hold(stream);
    return cudaSuccess;
  }
  if (!kernel.binary->has_ptx)
    return refuse(cudaErrorNotSupported, "there is no PTX for " + demangled(kernel.name));
  try {
    if (!kernel.program) kernel.program = ptx::decode(kernel.binary->parse(kernel.name));
  } catch (const ptx::Fault& unknown) {
    set_fault(cudaErrorInvalidPtx, unknown.what() + (" in " + demangled(kernel.name)));
    return fault();
  }
  std::vector<std::byte> parameters(kernel.program->parameter_bytes);
  for (const auto [offset, bytes] : kernel.program->parameters)
    std::memcpy(&parameters[offset], *arguments++, bytes);
  return enqueue(stream, [&kernel, shape, parameters] { run(kernel, shape, parameters); });
}

// The host's side of a memset or a copy is null. PyTorch's own come while there are no buffers.
void check_transfer(const void* source, void* target, size_t bytes) {
  ptx::GlobalMemory& memory = ptx::global_memory();
  if (bytes == 0 || memory.regions.empty()) return;
  memory.begin_launch();
  if (source) memory.reach(ptx::Use::read, reinterpret_cast<uint64_t>(source), bytes);
  if (target) memory.reach(ptx::Use::write, reinterpret_cast<uint64_t>(target), bytes);
  const double traffic = static_cast<double>(bytes) * (!!source + !!target);
  if (ptx::settings.counts) counts.push_back({.dram_bytes = traffic});
}

}  // namespace

std::vector<ptx::Counts> take_counts() {
  return std::exchange(counts, {});
}

const std::map<std::string, int64_t>& launches() {
  return registry().launches;
}

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaMemsetAsync(void* target, int value, size_t bytes, cudaStream_t stream) {
  return enqueue(stream, [=] {
    check_transfer(nullptr, target, bytes);
    std::memset(target, value, bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* target, const void* source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return enqueue(stream, [=] {
    check_transfer(kind == cudaMemcpyHostToDevice ? nullptr : source,
                   kind == cudaMemcpyDeviceToHost ? nullptr : target, bytes);
    std::memcpy(target, source, bytes);
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return launch(kernel, {grid, block, shared_bytes}, arguments, stream);
}

extern "C" {

Binary* __cudaRegisterFatBinary(void* code) {
  Dl_info file;
  dladdr(code, &file);
  const std::string path = file.dli_fname + std::string(".ptx");
  return &registry().binaries.try_emplace(path, Binary{path}).first->second;
}

void __cudaRegisterFunction(Binary* binary, const char* stub, char*, const char* name) {
  registry().kernels[stub] = {binary, name};
  if (binary->has_ptx) registry().launches[name] = 0;
}

void __cudaRegisterVar() {}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  configurations.push_back({{grid, block, shared_bytes}, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const auto [shape, given] = configurations.back();
  configurations.pop_back();
  std::tie(*grid, *block, *shared_bytes, *stream) =
      std::tie(shape.grid, shape.block, shape.dynamic_shared_bytes, given);
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return launch(kernel, {grid, block, shared_bytes}, arguments, stream);
}

}  // extern "C"
