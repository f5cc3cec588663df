#pragma once

#include <utility>
#include <vector>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::detail {

/// Keeps a module in evaluation mode while it lives.
class EvaluationScope {
public:
    explicit EvaluationScope(nn::Module& root) {
        root.visit([&](const std::string& /*path*/, nn::Module& module) {
            modes_.emplace_back(&module, module.is_training());
        });
        root.eval();
    }
    EvaluationScope(const EvaluationScope&) = delete;
    EvaluationScope& operator=(const EvaluationScope&) = delete;
    /// Parents come first, so each child's own mode is set last.
    ~EvaluationScope() {
        for (const auto& [module, training] : modes_) module->train(training);
    }

private:
    std::vector<std::pair<nn::Module*, bool>> modes_;
};

}  // namespace tilegrad::detail
