#include "ops/untracked.h"

namespace torch_ops {

Tensor untracked(const Tensor& view) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::DispatchKey::ADInplaceOrView);
  return view.alias();
}

TORCH_LIBRARY_FRAGMENT(torch_ops, m) {
  define_composite(m, "_untracked(Tensor view) -> Tensor",
                   [](Arguments& arguments) -> Results { return {untracked(arguments.tensor())}; });
}

}  // namespace torch_ops
