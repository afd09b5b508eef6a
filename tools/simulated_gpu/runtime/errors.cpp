#include "errors.h"

#include <atomic>
#include <utility>

#include "tools/simulated_gpu/gpu.h"

namespace simulated_gpu {
namespace {

thread_local cudaError_t refusal = cudaSuccess;
thread_local std::string refusal_reason;

std::atomic<cudaError_t> fault_status = cudaSuccess;
std::string fault_reason;

}  // namespace

cudaError_t refuse(cudaError_t status, std::string reason) {
  refusal_reason = std::move(reason);
  return refusal = status;
}

void set_fault(cudaError_t status, std::string reason) {
  fault_reason = std::move(reason);
  fault_status = status;
}

cudaError_t fault() {
  return fault_status;
}

std::string take_fault() {
  fault_status = cudaSuccess;
  return std::exchange(fault_reason, {});
}

}  // namespace simulated_gpu

using namespace simulated_gpu;

cudaError_t cudaPeekAtLastError() {
  return fault() != cudaSuccess ? fault() : refusal;
}

cudaError_t cudaGetLastError() {
  const cudaError_t status = cudaPeekAtLastError();
  refusal = cudaSuccess;
  return status;
}

// It knows more of the latest error than its number says.
const char* cudaGetErrorString(cudaError_t status) {
  return (status == fault() ? fault_reason : refusal_reason).c_str();
}
