// What controls.py calls.
#include <sstream>

#include "tools/simulated_gpu/gpu.h"

namespace {

const char* until_next_call(const std::ostringstream& text) {
  static std::string kept;
  return (kept = text.str()).c_str();
}

}  // namespace

extern "C" void simulated_gpu_configure(int order, bool counts, int sampled_blocks) {
  ptx::settings = {static_cast<ptx::Order>(order), 0, counts, sampled_blocks};
}

extern "C" const char* simulated_gpu_take_fault() {
  return until_next_call(std::ostringstream() << simulated_gpu::take_fault());
}

extern "C" int64_t simulated_gpu_launch_count() {
  int64_t total = 0;
  for (const auto& [kernel, count] : simulated_gpu::launches()) total += count;
  return total;
}

extern "C" const char* simulated_gpu_launches() {
  std::ostringstream json;
  json << '{';
  for (const auto& [kernel, count] : simulated_gpu::launches())
    json << (json.tellp() > 1 ? ",\"" : "\"") << kernel << "\":" << count;
  json << '}';
  return until_next_call(json);
}

extern "C" const char* simulated_gpu_take_counts() {
  std::ostringstream json;
  json.precision(15);
  json << '[';
  for (const ptx::Counts& counts : simulated_gpu::take_counts()) {
    json << (json.tellp() > 1 ? ",{" : "{") << "\"kernel\":\"" << counts.kernel << '"';
#define PTX_FIELD(name) json << ",\"" #name "\":" << counts.name;
    PTX_FIELD(block_threads);
    PTX_FIELD(shared_bytes);
    PTX_FIELD(program_cost);
    PTX_FIELD(longest_warp);
    PTX_FOR_EACH_COUNT(PTX_FIELD);
#undef PTX_FIELD
    json << '}';
  }
  json << ']';
  return until_next_call(json);
}
