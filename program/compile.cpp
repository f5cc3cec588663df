#include "tilegrad/program/compile.hpp"

#include <algorithm>
#include <list>

#include "tilegrad/autograd/autocast.hpp"
#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/tape.hpp"
#include "tilegrad/framework/tensor_internals.hpp"
#include "tilegrad/framework/warn.hpp"
#include "tilegrad/ops/conv/conv.hpp"
#include "tilegrad/program/capture/capture.hpp"
#include "tilegrad/program/capture/stacked_steps.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::string_view compile_name = "compile";

std::string name_for(std::size_t position) { return fmt::format("{:04}", position); }

/// Whether something wants to see each op, which a run cannot show. A profiler is content with kernels.
bool are_ops_watched() {
    for (const OpObserver* observer = innermost_observer; observer != nullptr; observer = observer->outer()) {
        if (dynamic_cast<const CallRecorder*>(observer) == nullptr) return true;
    }
    return active_recording != nullptr || active_trace != nullptr;
}

}  // namespace

/// What a program was traced for, of one argument.
struct ArgumentSignature {
    bool is_defined = false;
    /// A leaf is captured, and not streamed, since its gradient belongs to that very tensor.
    const TensorBody* leaf = nullptr;
    DType dtype{};
    Shape shape;
    Ints order;  ///< Of the axes in memory, unless it is row-major.

    explicit ArgumentSignature(const Tensor& x) : is_defined(x.defined()) {
        if (!is_defined) return;
        if (x.requires_grad()) leaf = &x.body();
        dtype = x.dtype();
        shape = x.shape();
        if (!x.body().row_major && !repeats_elements(x)) order = memory_order(x.shape(), x.strides());
    }

    bool is_streamed() const { return is_defined && leaf == nullptr; }
    /// A stream is row-major, so a dense tensor goes in without a copy, with its axes in the order of its memory.
    Tensor to_stream(const Tensor& x) const { return order.empty() ? x : permuted_view(x, order); }
    Tensor from_stream(const Tensor& x) const {
        Ints inverse(order.size());
        for (std::size_t axis = 0; axis < order.size(); ++axis)
            inverse[order[axis]] = static_cast<std::int64_t>(axis);
        return order.empty() ? x : permuted_view(x, inverse);
    }

    friend bool operator==(const ArgumentSignature&, const ArgumentSignature&) = default;
};

/// All that a trace depends on and that no guard of it watches.
struct CallSignature {
    std::vector<ArgumentSignature> arguments;
    DeviceOptions device = current_device().options();
    const Backend* backend = current_device().backend();
    std::optional<DType> autocast = autocast_dtype();
    bool is_exact = exact_convolutions;

    friend bool operator==(const CallSignature&, const CallSignature&) = default;
};

struct ProgramCache::State {
    struct Entry {
        CallSignature signature;
        Tensors leaves;  ///< So that no other tensor gets their addresses.
        Program program;
    };

    CompileOptions options;
    std::list<Entry> entries;  ///< The latest first.
    std::shared_ptr<Tensor> arena = std::make_shared<Tensor>();
    std::size_t captures = 0;

    void add(const CallSignature& signature, const Tensors& inputs, const NamedTensors& streamed,
             const Body& function) {
        Streams streams;
        for (const auto& [name, x] : streamed) streams[name] = {x.shape(), x.dtype()};
        Tensors leaves = inputs;
        for (const auto& [name, x] : streamed) leaves[std::stoul(name)] = Tensor();
        const auto on_streams = [&](const NamedTensors& placeholders) {
            Tensors arguments = leaves;
            for (const auto& [name, x] : placeholders) {
                const std::size_t position = std::stoul(name);
                arguments[position] = signature.arguments[position].from_stream(x);
            }
            NamedTensors results = function(arguments);
            for (const auto& [name, x] : placeholders) {
                if (!arguments[std::stoul(name)].requires_grad()) continue;
                warn(compile_name,
                     "the function makes a leaf of its argument {}, but the caller's tensor gets no gradient from "
                     "a run. Return the gradient of its detach(), or pass a leaf",
                     std::stoul(name));
            }
            return results;
        };
        Program program(detail::capture(streams, on_streams, options.program, arena));
        entries.push_front({signature, std::move(leaves), std::move(program)});
        if (entries.size() > options.most_programs) entries.pop_back();
        ++captures;
    }
};

ProgramCache::ProgramCache(const CompileOptions& options) : state_(std::make_unique<State>(State{options})) {
    require(options.most_programs > 0, compile_name, "most_programs is 0; expected 1 or more");
}
ProgramCache::ProgramCache(ProgramCache&& other) noexcept = default;
ProgramCache& ProgramCache::operator=(ProgramCache&& other) noexcept = default;
ProgramCache::~ProgramCache() = default;

ProgramCache::State& ProgramCache::state() const {
    require(state_ != nullptr, compile_name, "this function has been moved from");
    return *state_;
}

NamedTensors ProgramCache::run(const Tensors& inputs, const Body& function) {
    State& self = state();
    if (are_ops_watched()) return function(inputs);
    self.entries.remove_if([](const State::Entry& entry) { return entry.program.capture().is_abandoned(); });
    CallSignature signature;
    NamedTensors streamed;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        const ArgumentSignature& argument = signature.arguments.emplace_back(inputs[i]);
        if (argument.is_streamed()) streamed[name_for(i)] = argument.to_stream(inputs[i]);
    }
    const auto known = std::ranges::find_if(self.entries, [&](const State::Entry& entry) {
        return entry.signature == signature && entry.program.capture().is_current();
    });
    if (known == self.entries.end()) {
        self.add(signature, inputs, streamed, function);
    } else {
        self.entries.splice(self.entries.begin(), self.entries, known);
    }
    return self.entries.front().program.run(streamed);
}

NamedTensors ProgramCache::run_steps(const Tensors& stacked_inputs, const Body& function) {
    return run_stacked_steps(numbered(stacked_inputs),
                             [&](const NamedTensors& inputs) { return run(in_order(inputs), function); });
}

const Program& ProgramCache::latest() const {
    require(!state().entries.empty(), compile_name,
            "there is no program yet; call the function first, outside any Tape");
    return state().entries.front().program;
}

std::size_t ProgramCache::capture_count() const { return state().captures; }

NamedTensors numbered(const Tensors& tensors) {
    constexpr std::size_t most = 10000;
    require(tensors.size() <= most, compile_name, "got a list of {} tensors; expected at most {}", tensors.size(),
            most);
    NamedTensors named;
    for (const Tensor& x : tensors) named.emplace_hint(named.end(), name_for(named.size()), x);
    return named;
}

Tensors in_order(const NamedTensors& tensors) {
    Tensors list;
    for (const auto& [name, x] : tensors) list.push_back(x);
    return list;
}

}  // namespace tilegrad::detail
