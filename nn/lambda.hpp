#pragma once

#include <functional>
#include <string>
#include <utility>

#include "tilegrad/nn/module.hpp"

namespace tilegrad::nn {

/// Wraps a function as a module without parameters.
class Lambda : public Module {
public:
    explicit Lambda(std::function<Tensor(Tensor)> function, std::string description = "Lambda")
        : function_(std::move(function)), description_(std::move(description)) {}

    Tensor forward(Tensor x) override { return function_(std::move(x)); }
    std::string describe() const override { return description_; }

private:
    std::function<Tensor(Tensor)> function_;
    std::string description_;
};

}  // namespace tilegrad::nn
