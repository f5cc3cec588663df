// Defining an op as the library does. An op is a struct whose data members are its options:
//
//     struct Scale {
//         static constexpr std::string_view name = "scale";
//         static constexpr Saves saves = save::nothing;          // what `backward` may read
//         double factor;
//
//         Tensor forward(const Tensor& x) const;                 // checks the input and launches the kernel
//         void backward(BackwardStep& step) const;               // written with ops; optional
//         Attributes attributes() const;                         // the options as data; optional
//         static Samples samples();                              // test calls for the registry
//     };
//     Tensor scale(const Tensor& x, double factor) { return run_op(Scale{factor}, x); }
//
// `forward` takes separate tensors or one `const Tensors&`, and returns a `Tensor`, a `std::array` of them or
// `Tensors`. The ops that it calls are not recorded. If the op declares a constant `optional_from`, the inputs from
// that position on may be undefined tensors.
#pragma once

#include <concepts>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tilegrad/autograd/tape.hpp"

namespace tilegrad {

/// Which inputs and outputs a tape keeps for an op's backward rule. Combine them with `|`.
struct Saves {
    std::uint32_t inputs = 0;   ///< One bit per input. The highest bit also covers all later inputs.
    std::uint32_t outputs = 0;  ///< One bit per output. The highest bit also covers all later outputs.

    /// The union of two sets of saved tensors.
    friend constexpr Saves operator|(Saves a, Saves b) { return {a.inputs | b.inputs, a.outputs | b.outputs}; }
};

namespace save {
/// Saves nothing, for a rule that needs only the upstream gradients.
inline constexpr Saves nothing{};
/// Saves every input.
inline constexpr Saves inputs{.inputs = ~0U};
/// Saves every output.
inline constexpr Saves outputs{.outputs = ~0U};
/// Saves the input at `position`.
constexpr Saves input(unsigned position) { return {.inputs = 1U << position}; }
/// Saves the output at `position`.
constexpr Saves output(unsigned position) { return {.outputs = 1U << position}; }
}  // namespace save

/// One option of an op, for printing and export. Store a bool as 0 or 1, and an enumerator as its name.
struct Attribute {
    std::string name;                                                    ///< The option's name.
    std::variant<std::int64_t, double, std::string, Ints, Reals> value;  ///< Its value.
};
/// All the options of an op.
using Attributes = std::vector<Attribute>;

namespace detail {
struct Entry;
class Pass;
}  // namespace detail

/// The argument of an op's `backward`, like PyTorch's `ctx`. It provides the upstream gradients and the saved
/// tensors, and receives the inputs' gradients. The tape takes care of accumulating them.
class BackwardStep {
public:
    /// The upstream gradient of a floating-point output. It is zeros if the output was not used.
    const Tensor& dy(int output = 0) const;
    /// Whether the output received a gradient. If not, `dy` returns zeros.
    bool has_dy(int output) const;

    /// An input that the op's `saves` lists. Throws if it has been modified since the op ran.
    const Tensor& input(int position = 0) const;
    /// An output that the op's `saves` lists. Throws if it has been modified since the op ran.
    const Tensor& output(int position = 0) const;

    /// The number of inputs, including undefined ones.
    int input_count() const;
    /// The number of outputs.
    int output_count() const;
    /// Whether an input needs a gradient. A rule is called only if at least one input does.
    bool needs(int input) const;
    /// The shape of an input that needs a gradient. The input does not have to be saved.
    const Shape& input_shape(int input = 0) const;
    /// The dtype of an input that needs a gradient. The input does not have to be saved.
    DType input_dtype(int input = 0) const;
    /// The layout of an input that needs a gradient. The input does not have to be saved.
    Layout input_layout(int input = 0) const;

    /// Whether an outer tape is recording this rule, for a higher derivative. If not, the rule may use kernels that
    /// are not differentiable.
    bool is_recorded() const { return detail::active_recording != nullptr; }

    /// Sets the gradient of an input. It must have that input's shape, and may have any floating-point dtype. A
    /// gradient that is not needed is ignored, and one that is never set counts as zeros.
    void give(int input, Tensor gradient);

private:
    friend class detail::Pass;
    BackwardStep(detail::Pass& pass, const detail::Entry& entry) : pass_(pass), entry_(entry) {}

    detail::Pass& pass_;
    const detail::Entry& entry_;
    mutable std::uint32_t asked_outputs_ = 0;  ///< One bit for each whose gradient the rule has asked about.
};

namespace detail {

struct CustomOpTag {};

/// An op's struct with its type erased.
struct OpType {
    std::string_view (*name)(const void* op);
    Attributes (*attributes)(const void* op);
    void (*backward)(const void* op, BackwardStep& step);  ///< Null if the op has none.
    void (*move_to)(void* op, void* place);
    void (*destroy)(void* op);
    std::size_t size;
    Saves saves;
    bool is_custom;        ///< It comes from `custom_op`, so its name says nothing of what it does.
    bool copies_on_write;  ///< A write to a tensor that it saved leaves it a copy, and is no error.
};

template <class Op>
concept CopiesOnWrite = Op::copies_on_write;

template <class Op>
inline constexpr OpType op_type = {
    .name = [](const void* op) -> std::string_view { return static_cast<const Op*>(op)->name; },
    .attributes = []([[maybe_unused]] const void* op) -> Attributes {
        if constexpr (requires(const Op& self) { self.attributes(); }) {
            return static_cast<const Op*>(op)->attributes();
        } else {
            return {};
        }
    },
    .backward = []() -> void (*)(const void*, BackwardStep&) {
        if constexpr (requires(const Op& self, BackwardStep& step) { self.backward(step); }) {
            return [](const void* op, BackwardStep& step) { static_cast<const Op*>(op)->backward(step); };
        } else {
            return nullptr;
        }
    }(),
    .move_to = [](void* op, void* place) { new (place) Op(std::move(*static_cast<Op*>(op))); },
    .destroy = [](void* op) { static_cast<Op*>(op)->~Op(); },
    .size = sizeof(Op),
    .saves = Op::saves,
    .is_custom = std::is_base_of_v<CustomOpTag, Op>,
    .copies_on_write = CopiesOnWrite<Op>,
};

/// Runs a copy of an op on other inputs. The gradient checker tries single ops with it.
using Rerun = Tensors (*)(const void* op, const Tensors& inputs);

/// One call of an op, as observers and tapes are told of it.
struct OpCall {
    const OpType& type;
    void* op;
    std::span<const Tensor* const> inputs;
    std::span<Tensor> outputs;  ///< Empty before the op has run.
    int depth;                  ///< 0, or the number of ops whose `forward` this call is inside.
    Rerun rerun;                ///< Gives no outputs if the op cannot be copied.

    std::string_view name() const { return type.name(op); }
    Attributes attributes() const { return type.attributes(op); }
};

/// Sees every op that this thread runs while it lives, recorded or not. Observers nest.
class OpObserver {
public:
    OpObserver(const OpObserver&) = delete;
    OpObserver& operator=(const OpObserver&) = delete;

    virtual void before(const OpCall& /*call*/) {}
    /// Not called if the op threw. The outputs are the very handles that the caller gets.
    virtual void after(const OpCall& /*call*/) {}
    /// Called around the backward rule of the op with `name`.
    virtual void before_backward(std::string_view /*name*/) {}
    virtual void after_backward(std::string_view /*name*/) {}

    /// Called as `target` is overwritten with `source`, which is an undefined tensor for a number.
    virtual void on_write(const Tensor& /*target*/, const Tensor& /*source*/) {}
    /// Whether it holds on to the handles that it is shown, so that their counts say nothing of the user's.
    virtual bool keeps_tensors() const { return false; }
    /// Whether it needs a fused op, such as attention, spelled out in simpler ones.
    virtual bool needs_composed_ops() const { return false; }

    OpObserver* outer() const { return outer_; }

protected:
    OpObserver();
    ~OpObserver();

private:
    OpObserver* outer_;
};

inline constinit thread_local OpObserver* innermost_observer = nullptr;
inline constinit thread_local int forward_depth = 0;

/// Whether any of this thread's observers does.
bool needs_composed_ops();

/// Hides the ops inside a `forward` from the tape.
class ForwardScope {
public:
    ForwardScope() noexcept : paused_(std::exchange(active_recording, nullptr)) { ++forward_depth; }
    ForwardScope(const ForwardScope&) = delete;
    ForwardScope& operator=(const ForwardScope&) = delete;
    ~ForwardScope() {
        active_recording = paused_;
        --forward_depth;
    }

private:
    Recording* paused_;
};

[[noreturn]] void fail_on_empty_input(std::string_view op, std::size_t position);
/// Tells the observers of a call. Returns handles to the inputs, so that the op overwrites none of them.
Tensors announce(const OpCall& call);
/// Tells the observers and the tape of a finished call. The tape may move from the op.
void conclude(const OpCall& call);

/// `Position` counts the tensors that `forward` takes, and is empty if it takes a list.
template <class Op, std::size_t... Position>
[[gnu::cold]] Tensors rerun(const void* op, const Tensors& inputs);

template <class Op, std::size_t... Position>
constexpr Rerun rerun_with(std::index_sequence<Position...> /*positions*/) {
    return rerun<Op, Position...>;
}

template <class Op, class Forward>
auto run_call(Op& op, std::span<const Tensor* const> inputs, Rerun again, const Forward& forward) {
    static_assert(alignof(Op) <= alignof(std::max_align_t));
    for (std::size_t i = 0; i < inputs.size(); ++i) {
        if constexpr (requires { Op::optional_from; }) {
            if (i >= Op::optional_from) break;
        }
        if (!inputs[i]->defined()) fail_on_empty_input(op.name, i);
    }
    OpCall call{op_type<Op>, &op, inputs, {}, forward_depth, again};
    const Tensors held = innermost_observer != nullptr ? announce(call) : Tensors();
    auto result = [&] {
        const ForwardScope hidden;
        return forward();
    }();
    if (active_recording != nullptr || innermost_observer != nullptr) {
        if constexpr (std::is_same_v<decltype(result), Tensor>) {
            call.outputs = {&result, 1};
        } else {
            call.outputs = result;
        }
        conclude(call);
    }
    return result;
}

}  // namespace detail

/// Runs `op.forward` on the inputs, and records the call if a tape tracks any of them.
template <class Op, std::same_as<Tensor>... Inputs>
auto run_op(Op op, const Inputs&... inputs) {
    const Tensor* const list[] = {&inputs...};
    constexpr auto again = detail::rerun_with<Op>(std::index_sequence_for<Inputs...>());
    return detail::run_call(op, list, again, [&] { return op.forward(inputs...); });
}
template <class Op>
auto run_op(Op op, const Tensors& inputs) {
    SmallVector<const Tensor*> list;
    for (const Tensor& input : inputs) list.push_back(&input);
    return detail::run_call(op, {list.data(), list.size()}, detail::rerun<Op>, [&] { return op.forward(inputs); });
}

template <class Op, std::size_t... Position>
Tensors detail::rerun([[maybe_unused]] const void* op, [[maybe_unused]] const Tensors& inputs) {
    if constexpr (std::is_copy_constructible_v<Op>) {
        const auto result = [&] {
            if constexpr (sizeof...(Position) == 0) {
                return run_op(*static_cast<const Op*>(op), inputs);
            } else {
                return run_op(*static_cast<const Op*>(op), inputs[Position]...);
            }
        }();
        if constexpr (std::is_same_v<decltype(result), const Tensor>) {
            return {result};
        } else {
            return Tensors(result.begin(), result.end());
        }
    } else {
        return {};
    }
}

}  // namespace tilegrad
