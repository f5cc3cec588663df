#include "tilegrad/nn/dropout.hpp"

#include "tilegrad/nn/layer_support.hpp"
#include "tilegrad/ops/elementwise/dropout.hpp"

namespace tilegrad::nn {

Dropout::Dropout(double p) : p_(detail::checked_probability("Dropout", p)) {}

std::string Dropout::describe() const { return fmt::format("{}({})", Module::describe(), p_); }

Tensor Dropout::forward(Tensor x) { return dropout(x, p_, is_training()); }

Tensor ChannelDropout::forward(Tensor x) { return channel_dropout(x, p(), is_training()); }

Tensor DropPath::forward(Tensor x) { return drop_path(x, p(), is_training()); }

}  // namespace tilegrad::nn
