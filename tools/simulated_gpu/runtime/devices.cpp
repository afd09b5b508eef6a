// The devices and their memory. Each is an H100, but with a cache so small that the benchmark's
// cases can be interpreted.
#include "devices.h"

#include <sys/mman.h>

#include <cstdlib>
#include <mutex>

#include "errors.h"
#include "tools/simulated_gpu/gpu.h"

namespace simulated_gpu {
namespace {

constexpr size_t kMemoryBytes = size_t{16} << 30;
constexpr cudaDeviceProp kProperties{.name = "Simulated H100",
                                     .totalGlobalMem = kMemoryBytes,
                                     .warpSize = 32,
                                     .maxThreadsPerBlock = 1024,
                                     .major = 9,
                                     .multiProcessorCount = 132,
                                     .l2CacheSize = 16 << 10,
                                     .maxThreadsPerMultiProcessor = 2048};

thread_local int this_threads_device = 0;

struct Allocation {
  size_t bytes;
  int device;
};

std::mutex allocating;
auto& allocations = *new std::map<const char*, Allocation>;  // PyTorch frees some at exit

}  // namespace

int current_device() {
  return this_threads_device;
}

std::optional<int> device_of(const void* memory) {
  const std::scoped_lock lock(allocating);
  const auto* byte = static_cast<const char*>(memory);
  const auto next = allocations.upper_bound(byte);
  if (next == allocations.begin()) return {};
  const auto& [start, allocation] = *std::prev(next);
  return byte < start + allocation.bytes ? std::optional(allocation.device) : std::nullopt;
}

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = this_threads_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= kDevices) return refuse(cudaErrorInvalidDevice, "no such device");
  this_threads_device = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = kProperties;
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
  *can = false;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

// Its pages cost nothing until they are touched.
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = nullptr;
  if (bytes == 0) return cudaSuccess;
  if (bytes > kMemoryBytes) return refuse(cudaErrorMemoryAllocation, "out of memory");
  *memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*memory == MAP_FAILED) return refuse(cudaErrorMemoryAllocation, "out of memory");
  const std::scoped_lock lock(allocating);
  allocations[static_cast<char*>(*memory)] = {bytes, this_threads_device};
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  if (const cudaError_t status = cudaDeviceSynchronize()) return status;
  const std::scoped_lock lock(allocating);
  if (const auto freed = allocations.extract(static_cast<char*>(memory)))
    munmap(memory, freed.mapped().bytes);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(allocating);
  *free = *total = kMemoryBytes;
  for (const auto& [start, allocation] : allocations) {
    if (allocation.device == this_threads_device) *free -= std::min(*free, allocation.bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned) {
  *memory = std::malloc(bytes);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

// What PyTorch asks of the driver itself. Every device has a context.
extern "C" int cuDevicePrimaryCtxGetState(int, unsigned* flags, int* is_active) {
  *flags = 0;
  *is_active = true;
  return 0;
}

extern "C" int cuCtxGetCurrent(void** context) {
  *context = &this_threads_device;
  return 0;
}
