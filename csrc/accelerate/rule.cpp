#include "accelerate/rule.h"

#include <ATen/autocast_mode.h>

namespace torch_ops {

bool awaits_autocast(const c10::OperatorHandle& stock, const Tensor& input) {
  const c10::DeviceType device = input.device().type();
  return input.is_floating_point() && input.element_size() == 2 &&
         at::autocast::is_autocast_enabled(device) &&
         stock.hasKernelForDispatchKey(
             at::autocast::get_autocast_dispatch_key_from_device_type(device));
}

void define_question(torch::Library& library, std::string_view stock_schema,
                     const std::function<torch::CppFunction()>& kernel) {
  const size_t open = stock_schema.find('('), close = stock_schema.rfind(" -> ");
  const std::string name =
      c10::str("_may_stand_in_for_", stock_schema.substr(0, stock_schema.find_first_of(".(")));
  library.def(c10::str(name, stock_schema.substr(open, close - open), " -> Tensor").c_str(),
              {at::Tag::pt2_compliant_tag});
  for (const auto key : {c10::DispatchKey::CompositeImplicitAutograd,
                         c10::DispatchKey::FuncTorchBatchedDecomposition}) {
    library.impl(name.c_str(), torch::dispatch(key, kernel()));
  }
}

}  // namespace torch_ops
