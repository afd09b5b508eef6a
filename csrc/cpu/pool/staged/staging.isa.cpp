#include "cpu/pool/staged/staging.isa.h"

namespace torch_ops::cpu::TORCH_OPS_ISA {

template void stage(const TileRows&, const float*, float*, float, Unchanged, Lookahead&);
template void stage(const TileRows&, const BFloat16*, float*, float, Unchanged, Lookahead&);
template void stage(const TileRows&, const Float16*, float*, float, Unchanged, Lookahead&);
template void stage(const TileRows&, const double*, double*, double, Unchanged, Lookahead&);

}  // namespace torch_ops::cpu::TORCH_OPS_ISA
