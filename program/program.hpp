#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

namespace detail {
struct Capture;
}

/// What every tensor that is fed to one input of a Program is like.
struct Stream {
    Shape shape;                            ///< The same in every run.
    DType dtype = DType::Float32;           ///< The same in every run.
    Layout layout = Layout::ChannelsFirst;  ///< A tensor that lies otherwise is copied first.
};
/// The inputs of a Program, by name.
using Streams = std::map<std::string, Stream>;

/// A function that is traced once and replayed many times, with no shape logic, tape or allocation.
///
/// The function may be a whole training step. Tensors that it captures, such as weights and optimizer state, are
/// read and written in place by every run, and so are the gradients of leaves. Its C++ control flow and plain
/// numbers are fixed by the trace.
class Program {
public:
    /// The function that is traced.
    using Body = std::function<NamedTensors(const NamedTensors& inputs)>;

    /// Calls `function` to plan its kernels for the current device. None runs, so no tensor changes. A function
    /// that keeps an input or a constant, or assigns one captured tensor to another, is called twice, to see if
    /// that matters.
    Program(const Streams& inputs, const Body& function);
    Program(Program&& other) noexcept;
    Program& operator=(Program&& other) noexcept;
    ~Program();

    /// Runs the kernels on one tensor per stream. Later runs leave the outputs alone. One thread at a time.
    NamedTensors run(const NamedTensors& inputs);

    /// The number of kernels in a run.
    std::size_t kernel_count() const;
    /// The memory that all intermediate results and scratch share.
    std::size_t arena_bytes() const;

private:
    detail::Capture& capture() const;

    std::unique_ptr<detail::Capture> capture_;
};

}  // namespace tilegrad
