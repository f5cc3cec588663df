#include "tilegrad/autograd/op_test.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "tilegrad/autograd/checker/closeness.hpp"
#include "tilegrad/autograd/checker/kernels.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad {
namespace {

using detail::require;
using detail::usual_tolerance;
using namespace detail::checker;
using Names = std::set<std::string>;

constexpr std::string_view subject_name = "OpTest";

template <class Map>
std::string keys_of(const Map& map) {
    std::vector<std::string> keys;
    keys.reserve(map.size());
    for (const auto& entry : map) keys.push_back(entry.first);
    return fmt::format("[{}]", fmt::join(keys, ", "));
}

const Tensor& named(const NamedTensors& tensors, const std::string& name, std::string_view role) {
    const auto found = tensors.find(name);
    require(found != tensors.end() && found->second.defined(), subject_name, "there is no '{}' among the {}, {}",
            name, role, keys_of(tensors));
    return found->second;
}

bool is_floating_tensor(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

Tensors values_of(const NamedTensors& tensors) {
    Tensors list;
    for (const auto& [name, tensor] : tensors) list.push_back(tensor);
    return list;
}

/// `choices`, or the one choice to leave things as they are.
template <class T>
std::vector<std::optional<T>> or_as_given(const std::vector<T>& choices) {
    if (choices.empty()) return {std::nullopt};
    return {choices.begin(), choices.end()};
}

/// Calls `check(name, inputs, report)` for each dtype, layout and device of `test`. An Error from it fails that
/// case.
template <class Check>
CaseReport for_each_variant(const OpTest& test, std::string title, const Check& check) {
    const CheckScope check_scope;
    const bool has_layout = std::ranges::any_of(
        test.inputs, [](const auto& in) { return in.second.defined() && in.second.rank() >= 3; });
    CaseReport report{std::move(title)};
    for (const auto& dtype : or_as_given(test.dtypes)) {
        for (const auto& layout : or_as_given(has_layout ? test.layouts : std::vector<Layout>())) {
            NamedTensors inputs = test.inputs;
            for (auto& [name, x] : inputs) {
                if (dtype && is_floating_tensor(x)) x = detail::converted(x, *dtype);
                if (layout && x.defined() && x.rank() >= 3) x = detail::converted(x, x.dtype(), *layout);
            }
            for (const auto& options : or_as_given(test.devices)) {
                const DeviceScope scope(options ? Device(*options) : current_device());
                const std::string name = fmt::format("{}, {}{}{}", dtype ? to_string(*dtype) : "as given",
                                                     layout ? to_string(*layout) : "", layout ? ", " : "",
                                                     describe(current_device().options()));
                set_random_state(check_scope.random);
                try {
                    check(name, inputs, report);
                } catch (const Error& error) {
                    report.cases.push_back({name, false, error.what()});
                }
            }
        }
    }
    return report;
}

/// The least precise floating dtype among `dtype` and those of the inputs; `dtype` itself if it is an integer one.
DType least_precise(DType dtype, const NamedTensors& inputs) {
    for (const auto& [name, x] : inputs) {
        if (is_floating(dtype) && is_floating_tensor(x)) dtype = less_precise(dtype, x.dtype());
    }
    return dtype;
}

CaseResult compare_output(std::string name, const Tensor& actual, const Tensor& expected, DType precision,
                          const OutputTestOptions& options) {
    if (is_floating(actual.dtype()) != is_floating(expected.dtype())) {
        return {std::move(name), false,
                fmt::format("dtype {}, expected {}", to_string(actual.dtype()), to_string(expected.dtype()))};
    }
    const double rtol =
        options.rtol.value_or(std::max(usual_tolerance(precision), usual_tolerance(expected.dtype())));
    const double atol = options.atol.value_or(rtol * largest(expected.to_vector<double>()));
    // A test that asks for equal values does not mean the sign of a zero.
    return compare_tensors(std::move(name), actual, expected,
                           {is_floating(actual.dtype()) ? std::max(atol, 1e-300) : atol, rtol});
}

/// Tries the kernels of the op's forward pass, and leaves the random state as it was.
KernelVerdict check_forward_kernels(const OpTest& test, const NamedTensors& inputs, double tolerance) {
    std::vector<Argument> arguments;
    for (const auto& [name, x] : inputs) arguments.push_back({name, x});
    const auto function = [&](const Tensors& list) {
        NamedTensors copies;
        for (std::size_t i = 0; i < list.size(); ++i) copies[arguments[i].name] = list[i];
        return values_of(test.op(copies, test.attrs));
    };
    const CheckScope check_scope;
    return check_kernels(function, arguments, check_scope.random, 0, {tolerance});
}

/// The sum of its inputs' elements, each times its weight. It turns given upstream gradients into a loss.
struct WeightedSum {
    static constexpr std::string_view name = "weighted_sum";
    static constexpr Saves saves = save::nothing;
    const Tensors* weights;

    Tensor forward(const Tensors& outputs) const {
        long double total = 0;
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Values values = outputs[i].to_vector<double>();
            total =
                std::inner_product(values.begin(), values.end(), (*weights)[i].to_vector<double>().begin(), total);
        }
        return full({}, static_cast<double>(total), DType::Float64);
    }
    void backward(BackwardStep& step) const {
        for (int i = 0; i < step.input_count(); ++i) {
            Values values = (*weights)[i].to_vector<double>();
            for (double& value : values) value *= step.dy().item<double>();
            step.give(i, from_vector(values, (*weights)[i].shape()));
        }
    }
};

/// One call of `OpTest::check_grad`.
class GradTest {
public:
    GradTest(const OpTest& test, Names checked, const Names& output_names, const GradTestOptions& options)
        : test_(test), checked_(std::move(checked)), output_names_(output_names), options_(options) {
        for (const std::string& name : options.no_grad_set) named(test.inputs, name, "inputs");
        for (const auto& [name, gradient] : options.user_defined_grads) named(test.inputs, name, "inputs");
        if (checked_.empty()) {
            for (const auto& [name, x] : test.inputs) {
                if (is_floating_tensor(x) && !options.no_grad_set.contains(name)) checked_.insert(name);
            }
        }
        for (const std::string& name : checked_) {
            const DType dtype = named(test.inputs, name, "inputs").dtype();
            require(is_floating(dtype), subject_name, "input '{}' is {}; expected a floating one to check", name,
                    dtype);
            require(!options.no_grad_set.contains(name), subject_name,
                    "input '{}' is both to be checked and in no_grad_set; expected one or the other", name);
            if (!options.user_defined_grads.empty()) named(options.user_defined_grads, name, "user_defined_grads");
        }
        require(
            options.order == 1 || (options.user_defined_grads.empty() && options.user_defined_grad_outputs.empty()),
            subject_name, "order is {}; expected 1 with user-defined gradients", options.order);
    }

    void run(const std::string& name, const NamedTensors& inputs, CaseReport& report) {
        GradCheckOptions options{.order = options_.order,
                                 .tolerance = options_.max_relative_error,
                                 .step = options_.numeric_delta,
                                 .in_place = options_.in_place};
        Tensors list;
        for (const auto& [input_name, x] : inputs) {
            if (!checked_.contains(input_name)) options.skip.push_back(std::ssize(list));
            options.names.push_back(input_name);
            list.push_back(x);
        }
        const bool weighted = !options_.user_defined_grads.empty() || !options_.user_defined_grad_outputs.empty();
        const MultiFunction function = [&](const Tensors& x) { return weighted ? loss(x) : values_of(outputs(x)); };
        if (options_.user_defined_grads.empty()) {
            const GradReport verdict = check_grad(function, list, options);
            report.cases.push_back({name, verdict.passed(), to_string(verdict)});
            add_blocks(verdict.blocks, report);
            return;
        }
        const std::vector<Argument> arguments = arguments_of(list, options);
        const RandomState random = random_state();
        if (check_kernels(function, arguments, random, 1, {}).report_to(report, name)) return;
        const Subject subject(function, arguments, random, as_given);
        const Run run = subject.backward(subject.given_point(), {1});
        for (const std::size_t argument : subject.checked()) {
            const std::string& input_name = options.names[argument];
            OutputTestOptions closeness;
            if (options_.max_relative_error > 0) closeness.rtol = options_.max_relative_error;
            report.cases.push_back(compare_output(
                fmt::format("{}, gradient of {}", name, input_name), run.gradients[argument],
                options_.user_defined_grads.at(input_name), least_precise(DType::Float64, inputs), closeness));
        }
    }

private:
    /// The outputs that the check goes through.
    NamedTensors outputs(const Tensors& list) const {
        NamedTensors inputs;
        auto next = list.begin();
        for (const auto& [name, given] : test_.inputs) {
            Tensor x = *next++;
            // The op is asked for these gradients too, as in training, though they are not compared.
            if (is_floating_tensor(x) && !checked_.contains(name) && !options_.no_grad_set.contains(name)) {
                x = x.detach().set_requires_grad();
            }
            inputs[name] = options_.in_place && x.defined() ? x.clone() : x;
        }
        // An op in place is meant to change `inputs`, so `+=` must not warn of these handles.
        struct KeepsInputs final : detail::OpObserver {
            bool keeps_tensors() const override { return true; }
        };
        std::optional<KeepsInputs> keeps_inputs;
        if (options_.in_place) keeps_inputs.emplace();
        NamedTensors all = test_.op(inputs, test_.attrs);
        for (const std::string& name : output_names_) named(all, name, "op's outputs");
        std::erase_if(all, [&](const auto& output) {
            return !is_floating_tensor(output.second) ||
                   (!output_names_.empty() && !output_names_.contains(output.first));
        });
        return all;
    }

    Tensors loss(const Tensors& list) {
        const NamedTensors results = outputs(list);
        weights_.clear();
        for (const auto& [name, y] : results) {
            const double mean = 1.0 / static_cast<double>(y.numel() * std::ssize(results));
            weights_.push_back(options_.user_defined_grad_outputs.empty()
                                   ? full(y.shape(), mean, DType::Float64)
                                   : named(options_.user_defined_grad_outputs, name, "user_defined_grad_outputs"));
            require(weights_.back().shape() == y.shape(), subject_name,
                    "the upstream gradient of '{}' has shape {}; expected {}", name, weights_.back().shape(),
                    y.shape());
        }
        return {run_op(WeightedSum{&weights_}, values_of(results))};
    }

    const OpTest& test_;
    Names checked_;
    const Names& output_names_;
    const GradTestOptions& options_;
    Tensors weights_;
};

}  // namespace

OpAttrs::OpAttrs(std::initializer_list<Option> options) {
    for (const Option& option : options) set(option);
}

void OpAttrs::set(Option option) { values_[option.name_] = std::move(option.value_); }

const std::any& OpAttrs::find(const std::string& name, const std::type_info& type) const {
    const auto found = values_.find(name);
    require(found != values_.end(), subject_name, "there is no '{}' among the attrs, {}", name, keys_of(values_));
    require(found->second.type() == type, subject_name,
            "the attr '{}' was asked for as another type than it was given as; expected the same", name);
    return found->second;
}

CaseReport OpTest::check_output(const OutputTestOptions& options) const {
    require(op != nullptr, subject_name, "`op` is empty; expected a callable");
    require(!outputs.empty(), subject_name, "`outputs` is empty; expected at least one output to compare");
    return for_each_variant(
        *this, "check_output", [&](const std::string& name, const NamedTensors& given, CaseReport& report) {
            if (check_forward_kernels(*this, given, options.rtol.value_or(0)).report_to(report, name)) return;
            NamedTensors copies = given;
            for (auto& [input_name, x] : copies) x = x.defined() ? plain_copy(x) : x;
            const NamedTensors actual = op(copies, attrs);
            for (const auto& [output_name, expected] : outputs) {
                const Tensor& y = named(actual, output_name, "op's outputs");
                report.cases.push_back(compare_output(fmt::format("{}, {}", name, output_name), y, expected,
                                                      least_precise(y.dtype(), given), options));
            }
            for (const auto& [input_name, x] : given) {
                if (options.in_place || !x.defined()) continue;
                CaseResult kept = compare_tensors(fmt::format("{}, the op changed its input {}", name, input_name),
                                                  copies.at(input_name), x, {});
                if (!kept.passed) report.cases.push_back(std::move(kept));
            }
        });
}

CaseReport OpTest::check_grad(const Names& inputs_to_check, const Names& output_names,
                              const GradTestOptions& options) const {
    require(op != nullptr, subject_name, "`op` is empty; expected a callable");
    GradTest test(*this, inputs_to_check, output_names, options);
    return for_each_variant(*this, "check_grad",
                            [&](const std::string& name, const NamedTensors& given, CaseReport& report) {
                                test.run(name, given, report);
                            });
}

}  // namespace tilegrad
