#include <algorithm>

#include "tilegrad/ops/elementwise/arithmetic.hpp"
#include "tilegrad/ops/elementwise/math.hpp"
#include "tilegrad/ops/shape/views.hpp"
#include "tilegrad/program/passes/passes.hpp"

namespace tilegrad::detail {
namespace {

/// The operands of the two calls.
enum ConvOperand { conv_input, conv_weight, conv_bias, conv_output };
enum NormOperand { norm_input, norm_weight, norm_bias, norm_mean, norm_variance, norm_output, norm_statistics };

/// `users` has, by buffer, how many operands and outputs lie on it.
bool can_fold(const Trace& trace, const RecordedCall& conv, const RecordedCall& norm,
              const std::vector<int>& users) {
    const auto* product = std::get_if<primitive::Conv>(&conv.primitive);
    if (product == nullptr || product->pass != primitive::Conv::Pass::Forward) return false;
    const RecordedOperand& y = conv.operands[conv_output];
    const auto is_fixed = [&](const RecordedOperand& parameter) {
        const TracedBuffer& buffer = trace.buffers[parameter.buffer];
        return !parameter.tensor.defined() || (buffer.kept.defined() && !buffer.is_written);
    };
    return y.buffer == norm.operands[norm_input].buffer && users[y.buffer] == 2 &&
           users[norm.operands[norm_statistics].buffer] == 1 && lie_alike(y, norm.operands[norm_input]) &&
           lie_alike(y, norm.operands[norm_output]) &&
           conv.operands[conv_weight].tensor.dtype() == y.tensor.dtype() &&
           std::all_of(&norm.operands[norm_weight], &norm.operands[norm_output], is_fixed);
}

/// Submits the calls that take the place of both.
void submit_folded(Trace& trace, const RecordedCall& conv, const RecordedCall& norm) {
    const DeviceScope device(*conv.device);
    const CallSiteScope site(conv.site);
    const auto of_conv = [&](ConvOperand which) { return trace.stand_in(conv.operands[which]); };
    const auto of_norm = [&](NormOperand which) { return trace.stand_in(norm.operands[which]); };
    const Tensor weight = of_conv(conv_weight);
    const Tensor bias = of_conv(conv_bias);
    const Tensor gain = of_norm(norm_weight);
    const Tensor offset = of_norm(norm_bias);
    const Tensor deviation = sqrt(of_norm(norm_variance) + std::get<primitive::Normalize>(norm.primitive).norm.eps);
    const Tensor scale = gain.defined() ? gain / deviation : 1 / deviation;
    const Tensor shift = (bias.defined() ? bias - of_norm(norm_mean) : -of_norm(norm_mean)) * scale;
    Shape per_output(weight.rank(), 1);
    per_output[0] = weight.size(0);
    submit(conv.name, conv.primitive,
           {of_conv(conv_input), weight * reshape(scale, per_output), offset.defined() ? shift + offset : shift},
           {of_norm(norm_output)});
}

}  // namespace

void fold_batch_norms(Trace& trace, const Ports& outputs) {
    std::vector<RecordedCall> calls = std::exchange(trace.calls, {});
    std::vector<int> users(trace.buffers.size());
    for (const Port& port : outputs) ++users[port.buffer];
    for (const RecordedCall& call : calls) {
        // A closure's operands are those of its launch.
        const bool is_closure = std::holds_alternative<primitive::Host>(call.primitive);
        for (const RecordedOperand& operand : is_closure ? call.launches[0].operands : call.operands)
            users[operand.buffer] += operand.tensor.defined() ? 1 : 0;
    }
    std::vector<const RecordedCall*> norm_after(calls.size());
    std::vector<bool> is_folded(calls.size());
    for (std::size_t i = 0; i < calls.size(); ++i) {
        const auto* norm = std::get_if<primitive::Normalize>(&calls[i].primitive);
        if (norm == nullptr || norm->pass != primitive::Normalize::Pass::Forward || norm->norm.measures) continue;
        const std::size_t source = trace.buffers[calls[i].operands[norm_input].buffer].first_call;
        is_folded[i] = can_fold(trace, calls[source], calls[i], users);
        if (is_folded[i]) norm_after[source] = &calls[i];
    }
    for (std::size_t i = 0; i < calls.size(); ++i) {
        if (norm_after[i] != nullptr) {
            submit_folded(trace, calls[i], *norm_after[i]);
        } else if (!is_folded[i]) {
            trace.calls.push_back(std::move(calls[i]));
        }
    }
}

}  // namespace tilegrad::detail
