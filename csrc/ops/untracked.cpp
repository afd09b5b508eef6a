#include "ops/untracked.h"

#include "ops/dtypes.h"
#include "ops/records.h"

namespace torch_ops {

Tensor untracked(const Tensor& view) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::DispatchKey::ADInplaceOrView);
  return view.alias();
}

Records untracked_records() {
  return {{.schema = "_untracked(Tensor view) -> Tensor",
           .run = [](Arguments& arguments) -> Results { return {untracked(arguments.data())}; },
           .dtypes = kAnyDtype,
           .split = Split::images,
           .derivative = Composite{},
           .layout_of = "view"}};
}

}  // namespace torch_ops
