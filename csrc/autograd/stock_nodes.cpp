#include "autograd/stock_nodes.h"

#include <torch/csrc/autograd/generated/Functions.h>

#include "autograd/make_node.h"

namespace torch_ops {
namespace {

using torch::autograd::variable_list;
using torch::autograd::generated::IndexReduceBackward0;
using torch::autograd::generated::ScatterReduceBackward0;

class Mark final : public torch::autograd::FunctionPostHook {
 public:
  explicit Mark(void (*afterwards)()) : afterwards_(afterwards) { ++marked_nodes; }
  Mark(const Mark&) = delete;
  Mark& operator=(const Mark&) = delete;
  ~Mark() override { --marked_nodes; }

  variable_list operator()(const variable_list& gradients, const variable_list&) override {
    afterwards_();
    return gradients;
  }

  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs&) const override {}

 private:
  void (*afterwards_)();
};

// `kSource` is the member that each of the two calls by another name.
template <class Stock, auto kSource>
class ReductionNode final : public Stock {
 public:
  static void replace(const Tensor& output, const char* op, ReductionFormula formula) {
    auto* const stock = dynamic_cast<Stock*>(output.grad_fn().get());
    if (stock == nullptr || !stock->pre_hooks().empty() || !stock->post_hooks().empty()) return;
    const auto node = make_node<ReductionNode>(*stock, op, formula);
    torch::autograd::impl::rebase_history(output, {node, node->add_input_metadata(output)});
  }

  ReductionNode(Stock& stock, const char* op, ReductionFormula formula)
      : Stock(stock.sequence_nr(), torch::autograd::edge_list(stock.next_edges())),
        op_(op),
        formula_(formula) {
    this->dim = stock.dim;
    this->reduce = stock.reduce;
    this->include_self = stock.include_self;
    for (const auto saved : {&Stock::self_, &Stock::index_, kSource, &Stock::result_})
      this->*saved = std::move(stock.*saved);
  }

  variable_list apply(variable_list&& grads) override {
    if (!grads[0].defined()) return Stock::apply(std::move(grads));
    const auto unpack = [&]() -> ReductionBackward::Saved {
      const std::scoped_lock lock(this->mutex_);
      return {this->self_.unpack(), this->index_.unpack(), (this->*kSource).unpack(),
              this->result_.unpack(this->getptr())};
    };
    const auto run_stock = [&]() -> ReductionBackward::Gradients {
      const variable_list gradients = Stock::apply(variable_list(grads));
      return {gradients[0], gradients[1]};
    };
    const auto [self, source] = formula_({op_, grads[0], this->reduce, this->include_self,
                                          this->task_should_compute_output(0),
                                          this->task_should_compute_output(1), unpack, run_stock});
    return {self, source};
  }

 private:
  const char* op_;
  ReductionFormula formula_;
};

}  // namespace

// An update of a view is recorded on its base.
void mark_node(const Tensor& output, void (*afterwards)()) {
  if (const auto& node = (output.is_view() ? output._base() : output).grad_fn())
    node->add_post_hook(std::make_unique<Mark>(afterwards));
}

bool current_node_is_marked() {
  const auto node = torch::autograd::get_current_node();
  return node && std::ranges::any_of(node->post_hooks(), [](const auto& hook) {
           return dynamic_cast<const Mark*>(hook.get()) != nullptr;
         });
}

void replace_formula(const Tensor& output, ReductionFormula formula) {
  ReductionNode<ScatterReduceBackward0, &ScatterReduceBackward0::src_>::replace(
      output, "scatter_reduce", formula);
  ReductionNode<IndexReduceBackward0, &IndexReduceBackward0::source_>::replace(
      output, "index_reduce", formula);
}

}  // namespace torch_ops
