#include "accelerate/switch.h"

#include "accelerate/stand_in.h"
#include "platform/devices.h"
#include "platform/huge_pages.h"
#include "torch_ops/accelerate.h"

namespace torch_ops {
namespace {

StandInRecords all_stand_ins() {
  StandInRecords all;
  for (const auto some :
       {window_pool_stand_ins, sized_pool_stand_ins, refused_gradient_stand_ins, gather_stand_ins,
        update_stand_ins, index_put_stand_ins, segment_stand_ins, embedding_bag_stand_ins,
        embedding_gradient_stand_ins, shuffle_stand_ins}) {
    std::ranges::copy(some(), std::back_inserter(all));
  }
  return all;
}

// PyTorch does not lock a dispatch table for its readers, so this is done once and never undone.
// Even then another thread may read an entry that is half written. That is harmless, because both
// the old kernel and the new are stateless, and have the same signature.
void install_stand_ins() {
  [[maybe_unused]] static const torch::Library* const installed = [] {
    auto* aten = new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
    for (const StandInRecord& record : all_stand_ins()) {
      if (record.install != nullptr) record.install(*aten);
    }
    return aten;
  }();
}

void change_holders(c10::ArrayRef<c10::DeviceType> devices, int64_t change) {
  for (const c10::DeviceType device : devices) {
    const int64_t remaining = holders[static_cast<int>(device)] += change;
    if (device == c10::kCPU && remaining == 0) empty_cache();
  }
}

void hold(c10::ArrayRef<c10::DeviceType> devices) {
  for (const c10::DeviceType device : devices) {
    CHECK_ARGUMENT("accelerate", device == c10::kCPU || device == c10::kCUDA,
                   "devices must be cpu or cuda, but got ", device);
    kernels_for(device);  // which throws if the build lacks them
  }
  install_stand_ins();
  change_holders(devices, 1);
}

std::vector<c10::DeviceType> device_types(const std::vector<std::string>& names) {
  std::vector<c10::DeviceType> types;
  types.reserve(names.size());
  for (const std::string& name : names) types.push_back(c10::Device(name).type());
  return types;
}

}  // namespace

Acceleration::Acceleration(std::vector<c10::DeviceType> devices) : devices_(std::move(devices)) {
  hold(devices_);
}

void Acceleration::remove() {
  change_holders(std::exchange(devices_, {}), -1);
}

void empty_cache() {
  release_spare_pages();
}

void end_backward_step() {
  if (!is_held(c10::kCPU) && !Trial::exists_anywhere()) empty_cache();
}

Acceleration accelerate(std::vector<c10::DeviceType> devices) {
  return Acceleration(std::move(devices));
}

Acceleration accelerate() {
  return accelerate(devices_with_kernels());
}

void define_acceleration(torch::Library& library) {
  library.def("_accelerate(str[] devices, bool on) -> ()",
              [](const std::vector<std::string>& devices, bool on) {
                on ? hold(device_types(devices)) : change_holders(device_types(devices), -1);
              });
  library.def("_can_accelerate_cuda() -> bool", [] { return devices_with_kernels().size() > 1; });
  library.def("_empty_cache() -> ()", empty_cache);
  library.def("_begin_trial(str routing, bool sees_others) -> ()",
              [](std::string_view routing, bool sees_others) {
                install_stand_ins();
                Trial::begin(routing, sees_others);
              });
  library.def("_end_trial() -> (str[][], float[])", Trial::end);
  library.def("_is_checkpointing() -> bool");  // only Python can tell
  for (const StandInRecord& record : all_stand_ins()) {
    if (record.define_question != nullptr) record.define_question(library);
  }
}

}  // namespace torch_ops
