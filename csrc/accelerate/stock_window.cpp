#include "accelerate/stock_window.h"

#include <cmath>
#include <numeric>

namespace torch_ops {

StockWindow::Axis StockWindow::axis(int64_t number) const {
  const auto of = [=](at::IntArrayRef list) {
    return static_cast<int>(list[list.size() == 1 ? 0 : number]);
  };
  return {of(kernel), of(stride.empty() ? kernel : stride), of(padding), of(dilation)};
}

bool StockWindow::is_well_formed(int64_t input_rank) const {
  const auto is_valid = [&](at::IntArrayRef list, int64_t least) {
    const auto is_in_range = [=](int64_t value) { return value >= least && value <= INT_MAX; };
    return (list.size() == 1 || std::ssize(list) == rank) && std::ranges::all_of(list, is_in_range);
  };
  return input_rank > rank && is_valid(kernel, 1) && (stride.empty() || is_valid(stride, 1)) &&
         is_valid(padding, 0) && is_valid(dilation, 1);
}

double StockWindow::cells() const {
  double product = 1;
  for (int64_t number = 0; number < rank; ++number) product *= axis(number).kernel;
  return product;
}

double StockWindow::most_windows_per_cell() const {
  double product = 1;
  for (int64_t number = 0; number < rank; ++number) {
    const Axis window = axis(number);
    const int period = window.stride / std::gcd(window.stride, window.dilation);
    product *= std::ceil(static_cast<double>(window.kernel) / period);
  }
  return product;
}

at::DimVector StockWindow::counts(at::IntArrayRef shape) const {
  at::DimVector counts(rank);
  for (int64_t number = 0; number < rank; ++number) {
    const Axis window = axis(number);
    const int64_t room = shape.end()[number - rank] + 2 * int64_t{window.padding} -
                         (window.kernel - int64_t{1}) * window.dilation;
    counts[number] = ceil_div(greatest(room, 1), window.stride);
  }
  return counts;
}

double StockWindow::reads_per_element(at::IntArrayRef shape) const {
  const at::DimVector windows = counts(shape);
  double reads = 1;
  for (int64_t number = 0; number < rank; ++number) {
    const Axis window = axis(number);
    const double size = std::max(static_cast<double>(shape.end()[number - rank]), 1.0);
    reads *= static_cast<double>(windows[number]) *
             std::min<double>(window.kernel, size / window.dilation) / size;
  }
  return reads;
}

bool StockWindow::may_miss_the_input(c10::SymIntArrayRef shape) const {
  for (int64_t number = 0; number < rank; ++number) {
    const Axis window = axis(number);
    if (window.padding > 0 && window.dilation > 1 &&
        shape[shape.size() - rank + number] < window.dilation)
      return true;
  }
  return false;
}

bool StockWindow::pads_at_most_half() const {
  for (int64_t number = 0; number < rank; ++number) {
    if (axis(number).padding > axis(number).kernel / 2) return false;
  }
  return true;
}

bool StockWindow::fits_unpadded(at::IntArrayRef shape) const {
  for (int64_t number = 0; number < rank; ++number) {
    if (axis(number).kernel > shape[shape.size() - rank + number]) return false;
  }
  return true;
}

PoolWindow StockWindow::ours() const {
  const auto every_axis = [&](at::IntArrayRef list) {
    return list.size() == 1 ? std::vector(rank, list[0]) : list.vec();
  };
  return {every_axis(kernel), every_axis(stride), every_axis(padding), every_axis(dilation),
          ceil_mode};
}

std::ostream& operator<<(std::ostream& out, const StockWindow& window) {
  const std::string kernel = per_axis(window.kernel);
  const auto unless = [&](const std::string& usual, const char* name, at::IntArrayRef list) {
    if (!list.empty() && per_axis(list) != usual) out << ", " << name << '=' << per_axis(list);
  };
  out << kernel;
  unless(kernel, "stride", window.stride);
  unless("0", "padding", window.padding);
  unless("1", "dilation", window.dilation);
  return out << (window.ceil_mode ? ", ceil" : "");
}

}  // namespace torch_ops
