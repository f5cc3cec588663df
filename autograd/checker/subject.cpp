#include "tilegrad/autograd/checker/subject.hpp"

#include <algorithm>
#include <optional>

#include "tilegrad/autograd/pull_back.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random_word.hpp"

namespace tilegrad::detail::checker {
namespace {

bool carries_gradient(const Tensor& x) { return x.defined() && is_floating(x.dtype()); }

/// While it lives, every handle to a parameter or buffer sees the checker's copy in place of the caller's data.
class StandIns {
public:
    StandIns(const std::vector<Argument>& arguments, const Tensors& copies)
        : arguments_(arguments), copies_(copies) {
        exchange();
    }
    StandIns(const StandIns&) = delete;
    StandIns& operator=(const StandIns&) = delete;
    ~StandIns() { exchange(); }  // NOLINT(bugprone-exception-escape): none of the handles is empty

private:
    void exchange() const {
        for (std::size_t i = 0; i < arguments_.size(); ++i) {
            if (arguments_[i].kind == Argument::Kind::Input) continue;
            TensorBody& a = arguments_[i].given.body();
            TensorBody& b = copies_[i].body();
            std::swap(a.dtype, b.dtype);
            std::swap(a.row_major, b.row_major);
            std::swap(a.requires_grad, b.requires_grad);
            std::swap(a.data, b.data);
            std::swap(a.storage, b.storage);
            std::swap(a.strides, b.strides);
            std::swap(a.mark, b.mark);
            std::swap(a.grad, b.grad);
        }
    }

    const std::vector<Argument>& arguments_;
    const Tensors& copies_;
};

Values joined(const Tensors& outputs) {
    Values all;
    for (const Tensor& output : outputs) {
        if (!carries_gradient(output)) continue;
        Values values = output.to_vector<double>();
        if (all.empty()) {
            all = std::move(values);
        } else {
            all.insert(all.end(), values.begin(), values.end());
        }
    }
    return all;
}

/// The handles by which a tape knows the checked arguments. `passed` has the inputs at their arguments' positions.
Tensors leaves_of(const std::vector<Argument>& arguments, const Tensors& passed) {
    Tensors leaves;
    for (std::size_t i = 0; i < arguments.size(); ++i) {
        const Argument& argument = arguments[i];
        if (argument.checked) leaves.push_back(argument.kind == Argument::Kind::Input ? passed[i] : argument.given);
    }
    return leaves;
}

}  // namespace

std::vector<Argument> arguments_of(const Tensors& inputs, const GradCheckOptions& options) {
    std::vector<Argument> arguments;
    for (std::int64_t i = 0; i < std::ssize(inputs); ++i) {
        Argument& argument = arguments.emplace_back();
        argument.name = options.names.empty() ? fmt::format("input {}", i) : options.names[i];
        // A handle of its own, since the input may also be a parameter, whose data is about to be exchanged.
        argument.given = inputs[i].defined() ? inputs[i].detach() : Tensor();
        argument.checked = argument.is_floating() && std::ranges::count(options.skip, i) == 0;
    }
    const auto hold = [&](const NamedTensors& tensors, Argument::Kind kind) {
        for (const auto& [path, tensor] : tensors) {
            if (!tensor.defined()) continue;
            const auto is_same = [&, &body = tensor.body()](const Argument& other) {
                return other.given.defined() && &other.given.body() == &body;
            };
            if (std::ranges::any_of(arguments, is_same)) continue;
            arguments.push_back({path, tensor, kind, kind == Argument::Kind::Parameter && tensor.requires_grad()});
        }
    };
    hold(options.parameters, Argument::Kind::Parameter);
    hold(options.buffers, Argument::Kind::Buffer);
    return arguments;
}

DType less_precise(DType a, DType b) { return format_of(a).epsilon >= format_of(b).epsilon ? a : b; }

Subject::Subject(MultiFunction function, std::vector<Argument> arguments, RandomState random, DType at_least)
    : function_(std::move(function)), arguments_(std::move(arguments)), random_(random), at_least_(at_least) {
    const Tensors copies = copies_at(given_point());
    const StandIns stand_ins(arguments_, copies);
    for (const Tensor& output : apply(copies)) {
        outputs_.push_back(output.defined() ? output.detach() : output);
        if (carries_gradient(output)) output_size_ += output.numel();
    }
}

Subject Subject::backward_pass(Generator& generator) const {
    std::vector<Argument> extended = arguments_;
    const auto held =
        std::ranges::find_if(extended, [](const Argument& a) { return a.kind != Argument::Kind::Input; });
    const std::ptrdiff_t input_count = held - extended.begin();
    std::vector<Argument> upstream;
    for (const Tensor& output : outputs_) {
        Argument& argument = upstream.emplace_back();
        argument.name = outputs_.size() == 1 ? "upstream" : fmt::format("upstream {}", upstream.size() - 1);
        argument.checked = carries_gradient(output);
        if (argument.checked)
            argument.given = tensor_like(output, output.dtype(), generator.weights(output.numel()).data());
    }
    extended.insert(held, upstream.begin(), upstream.end());

    const auto gradients = [function = function_, arguments = arguments_, input_count](const Tensors& all) {
        const Tensors inputs(all.begin(), all.begin() + input_count);
        Tape tape;
        return pull_back(tape, function(inputs), Tensors(all.begin() + input_count, all.end()),
                         leaves_of(arguments, inputs));
    };
    return {gradients, extended, random_, at_least_};
}

std::vector<std::size_t> Subject::checked() const {
    std::vector<std::size_t> positions;
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
        if (arguments_[i].checked) positions.push_back(i);
    }
    return positions;
}

DType Subject::dtype(std::size_t argument) const {
    const DType given = arguments_[argument].given.dtype();
    return size_of(given) < size_of(at_least_) ? at_least_ : given;
}

DType Subject::narrowest() const {
    DType result = DType::Float64;
    for (const std::size_t argument : checked()) result = less_precise(result, dtype(argument));
    return result;
}

Point Subject::given_point() const {
    Point point;
    for (const Argument& argument : arguments_) {
        point.push_back(argument.is_floating() ? argument.given.to_vector<double>() : Values());
    }
    return point;
}

OutputPlace Subject::place_of(std::int64_t flat_output) const {
    for (int i = 0;; ++i) {
        if (!carries_gradient(outputs_[i])) continue;
        if (flat_output < outputs_[i].numel()) return {i, unravel(flat_output, outputs_[i].shape())};
        flat_output -= outputs_[i].numel();
    }
}

Tensors Subject::copies_at(const Point& point) const {
    Tensors copies(arguments_.size());
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
        const Argument& argument = arguments_[i];
        if (argument.is_floating()) {
            copies[i] = tensor_like(argument.given, dtype(i), point[i].data()).set_requires_grad(argument.checked);
        } else if (argument.given.defined()) {
            copies[i] = plain_copy(argument.given);
        }
    }
    return copies;
}

Tensors Subject::apply(const Tensors& copies) const {
    Tensors inputs;
    for (std::size_t i = 0; i < copies.size(); ++i) {
        if (arguments_[i].kind == Argument::Kind::Input) inputs.push_back(copies[i]);
    }
    set_random_state(random_);
    return function_(inputs);
}

Run Subject::call(const Point& point, Mode mode, const Values& upstream) const {
    Run run{.arguments = copies_at(point)};
    const StandIns stand_ins(arguments_, run.arguments);
    std::optional<Tape> tape;
    if (mode != Mode::Forward) tape.emplace();
    const Tensors outputs = apply(run.arguments);
    run.outputs = joined(outputs);
    require(std::ssize(run.outputs) == output_size_, "check_grad",
            "the function gave {} output elements, and {} before; expected the same shapes from every call",
            run.outputs.size(), output_size_);
    if (mode == Mode::Backward) differentiate(*tape, outputs, upstream, run);
    return run;
}

void Subject::differentiate(Tape& tape, const Tensors& outputs, const Values& upstream, Run& run) const {
    const double* next = upstream.data();
    for (const Tensor& output : outputs) {
        run.upstream.emplace_back();
        if (!carries_gradient(output)) continue;
        run.upstream.back() = tensor_like(output, output.dtype(), next);
        next += output.numel();
    }
    // A rule that draws random numbers would draw others in each step of training, so it does here too.
    set_random_state({.seed = random_word(random_.seed, ++passes_)});
    const Tensors gradients = pull_back(tape, outputs, run.upstream, leaves_of(arguments_, run.arguments));
    run.gradients.resize(arguments_.size());
    auto gradient = gradients.begin();
    // A rule may hand back a parameter itself, which is about to get the caller's data again.
    for (const std::size_t argument : checked()) run.gradients[argument] = (gradient++)->detach();
}

}  // namespace tilegrad::detail::checker
