#include "cuda/index/bags/bags.h"
#include "cuda/index/edges/ends.h"
#include "cuda/index/indices.h"

namespace torch_ops::cuda {
namespace {

template <class Index>
struct LocateEnd {
  Indices<Index> indices;
  BagFinder<Index> bags;  // if there are none
  Divider<Index> count;
  const Index* order;
  Index* positions;

  TORCH_OPS_DEVICE void operator()(Index place) const {
    Index entry = place, within = peel(entry, count);
    if (order != nullptr) within = read_only(order + place);
    const Pack<Index, 1> edge{entry * count.divisor + within};
    if (indices.data != nullptr) {
      positions[place] = indices.locate(edge)[0];
    } else {
      const Index bag = bags.template find<1>(edge, {entry}, {within})[0];
      positions[place] = is_within(bag, bags.count) ? bag : Index{IndexRule::kNowhere};
    }
  }
};

}  // namespace

template <class Index>
void locate_end(const Edges& edges, const EdgeEnd& end, const Index* order, Index* positions) {
  const PreparedBags<Index> bags(edges.batch, edges.count, end.nodes(), end.bag_offsets);
  launch(edges.batch * edges.count,
         LocateEnd<Index>{
             {end.rule, end.indices}, bags.finder, Divider<Index>(edges.count), order, positions});
}

template void locate_end(const Edges&, const EdgeEnd&, const int32_t*, int32_t*);
template void locate_end(const Edges&, const EdgeEnd&, const int64_t*, int64_t*);

}  // namespace torch_ops::cuda
