// A declarative test of an op, in the style of Paddle's OpTest. It needs no test framework:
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
    /// A name and a value. A number can be read back as any arithmetic type, and text as a `std::string`.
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

    /// Adds an option, or replaces the one with the same name.
    void set(Option option);
    /// Whether there is an option with this name.
    bool contains(const std::string& name) const { return values_.contains(name); }
    /// Returns the option with this name. Throws if it is missing or has another type.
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

/// Options for `OpTest::check_output`. An element passes if its error is at most `atol + rtol * |expected|`.
struct OutputTestOptions {
    std::optional<double> atol;  ///< Defaults to `rtol` times the largest expected magnitude.
    /// Defaults to 1e-7 in float64, 1e-5 in float32, 4e-3 in float16 and 3e-2 in bfloat16.
    std::optional<double> rtol;
    bool in_place = false;  ///< Allows the op to overwrite its inputs.
};

/// Options for `OpTest::check_grad`.
struct GradTestOptions {
    double max_relative_error = 0;  ///< The largest relative error that passes. 0 chooses it by the precision.
    /// A fixed absolute step for the finite differences. 0 searches for a step per element.
    double numeric_delta = 0;
    std::set<std::string> no_grad_set;  ///< Inputs whose gradient the op is not asked for.
    NamedTensors user_defined_grads;  ///< The expected gradients by input name, used instead of finite differences.
    /// The upstream gradients by output name. If there are none, finite differences check the rule for any upstream
    /// gradient, and `user_defined_grads` must be the gradients of a scalar loss: the average of the outputs'
    /// means.
    NamedTensors user_defined_grad_outputs;
    bool in_place = false;  ///< Allows the op to overwrite its inputs.
    int order = 1;          ///< The highest derivative to check.
};

/// A test case: an op, its inputs and options, and its expected outputs. Each check runs for every combination of
/// `dtypes`, `layouts` and `devices`.
struct OpTest {
    /// The op under test.
    std::function<NamedTensors(const NamedTensors& inputs, const OpAttrs& attrs)> op;
    NamedTensors inputs;   ///< The op's inputs.
    OpAttrs attrs;         ///< The op's options.
    NamedTensors outputs;  ///< The expected outputs. The op may return additional ones.
    /// The dtypes to convert the floating-point inputs to. If empty, they keep their dtypes.
    std::vector<DType> dtypes = {DType::Float32, DType::Float64};
    /// The layouts to convert the inputs of rank 3 and more to. If empty, they keep their layouts.
    std::vector<Layout> layouts = {Layout::ChannelsFirst, Layout::ChannelsLast};
    /// The devices to run on. If empty, the current device is used.
    std::vector<DeviceOptions> devices = {{}, {.tiles = 4, .tile_memory = 65536, .isolated = true}};

    /// Compares the op's outputs with `outputs`.
    [[nodiscard]] CaseReport check_output(const OutputTestOptions& options = {}) const;
    /// Checks the gradients of the named outputs with respect to the named inputs. An empty set selects all the
    /// floating-point ones.
    [[nodiscard]] CaseReport check_grad(const std::set<std::string>& inputs_to_check = {},
                                        const std::set<std::string>& output_names = {},
                                        const GradTestOptions& options = {}) const;
};

}  // namespace tilegrad
