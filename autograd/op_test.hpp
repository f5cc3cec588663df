// An op's test as data, in the style of Paddle's OpTest. It needs no test framework:
//
//     const OpTest test{
//         .op = [](const NamedTensors& in, const OpAttrs& attrs) -> NamedTensors {
//             return {{"Out", in.at("X") * attrs.get<double>("scale")}};
//         },
//         .inputs = {{"X", x}},
//         .attrs = {{"scale", 2.5}},
//         .outputs = {{"Out", expected}},
//     };
//     assert(test.check_output() && test.check_grad({"X"}, {"Out"}));
#pragma once

#include <any>
#include <initializer_list>
#include <optional>
#include <set>

#include "tilegrad/autograd/case_report.hpp"
#include "tilegrad/autograd/function.hpp"
#include "tilegrad/framework/device/device.hpp"

namespace tilegrad {

/// An op's options by name. They may be of any type.
class OpAttrs {
public:
    /// One option. Numbers convert to each other, and text is kept as a std::string.
    class Option {
    public:
        template <class T>
        Option(std::string name, T value) : name_(std::move(name)) {
            if constexpr (std::is_arithmetic_v<T>) {
                value_ = Number(value);
            } else if constexpr (std::is_convertible_v<T, std::string_view>) {
                value_ = std::string(value);
            } else {
                value_ = std::move(value);
            }
        }

    private:
        friend class OpAttrs;

        std::string name_;
        std::any value_;
    };

    OpAttrs() = default;
    OpAttrs(std::initializer_list<Option> options);

    /// Adds an option, or replaces the one with its name.
    void set(Option option);
    /// Whether there is an option with this name.
    bool contains(const std::string& name) const { return values_.contains(name); }
    /// The option with this name. Fails if there is none, or if it is of another type.
    template <class T>
    T get(const std::string& name) const {
        if constexpr (std::is_arithmetic_v<T>) {
            const auto number = get<Number>(name);
            return number.is_integer() ? static_cast<T>(number.integer()) : static_cast<T>(number.real());
        } else {
            return std::any_cast<T>(find(name, typeid(T)));
        }
    }

private:
    const std::any& find(const std::string& name, const std::type_info& type) const;

    std::map<std::string, std::any> values_;
};

/// How `OpTest::check_output` compares: an element passes within `atol + rtol * |expected|`.
struct OutputTestOptions {
    std::optional<double> atol;  ///< Unset: `rtol` times the largest expected value.
    std::optional<double> rtol;  ///< Unset: 1e-7 in float64, 1e-5 in float32, 4e-3 in float16, 3e-2 in bfloat16.
    bool in_place = false;       ///< The op may overwrite its inputs.
};

/// How `OpTest::check_grad` compares.
struct GradTestOptions {
    double max_relative_error = 0;      ///< Zero: by the precision.
    double numeric_delta = 0;           ///< One absolute step for all differences. Zero: searched for each element.
    std::set<std::string> no_grad_set;  ///< Inputs whose gradient the op is not asked for.
    NamedTensors user_defined_grads;    ///< The right gradients, by input, in place of finite differences.
    /// The upstream gradients, by output. Without them, `user_defined_grads` are those of the mean of the outputs'
    /// means, and finite differences cover every upstream gradient.
    NamedTensors user_defined_grad_outputs;
    bool in_place = false;  ///< The op may overwrite its inputs.
    int order = 1;          ///< 2 also checks second derivatives.
};

/// An op, its inputs and options, and what it should give. Each check runs for every dtype, layout and device
/// listed.
struct OpTest {
    /// The op under test.
    std::function<NamedTensors(const NamedTensors& inputs, const OpAttrs& attrs)> op;
    NamedTensors inputs;   ///< The tensors that it is given.
    OpAttrs attrs;         ///< The options that it is given.
    NamedTensors outputs;  ///< The expected ones. The op may give more.
    /// What the floating inputs are converted to. Empty: they stay as they are.
    std::vector<DType> dtypes = {DType::Float32, DType::Float64};
    /// For the inputs of rank 3 and more. Empty: they stay as they are.
    std::vector<Layout> layouts = {Layout::ChannelsFirst, Layout::ChannelsLast};
    /// Empty: the current one.
    std::vector<DeviceOptions> devices = {{}, {.tiles = 4, .tile_memory = 65536, .isolated = true}};

    /// Compares the op's outputs with `outputs`.
    [[nodiscard]] CaseReport check_output(const OutputTestOptions& options = {}) const;
    /// Checks the gradients of some inputs, through some outputs. No names means all the floating ones.
    [[nodiscard]] CaseReport check_grad(const std::set<std::string>& inputs_to_check = {},
                                        const std::set<std::string>& output_names = {},
                                        const GradTestOptions& options = {}) const;
};

}  // namespace tilegrad
