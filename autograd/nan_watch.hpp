#pragma once

#include "tilegrad/autograd/inspect.hpp"
#include "tilegrad/autograd/op.hpp"

namespace tilegrad::detail {

/// The observer behind `StopAtNan`. What happens inside an op or a rule is its own affair: only results count.
class NanWatch final : public OpObserver {
public:
    explicit NanWatch(NanOptions options) : options_(options) {}

    /// This thread's innermost one, or null.
    static const NanWatch* current();

    void after(const OpCall& call) override;
    void before_backward(std::string_view /*name*/) override { ++running_rules_; }
    void after_backward(std::string_view /*name*/) override { --running_rules_; }
    /// Fails in the name of `op` if the gradient that its rule left for `input` has a NaN.
    void check_gradient(std::string_view op, std::size_t input, const Tensor& gradient) const;

private:
    NanOptions options_;
    int running_rules_ = 0;
};

}  // namespace tilegrad::detail
