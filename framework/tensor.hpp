// The tensor class and its indexing:
//
//     const Tensor x = randn({2, 3});          // float32
//     const Tensor y = (x * 2).relu().sum(1);  // shape (2)
//     const Tensor column = x[{Slice(), 0}];   // x[:, 0], a view
//     column.fill(0);                          // writes to x
//     const float first = y[0].item<float>();
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "tilegrad/framework/dtype.hpp"
#include "tilegrad/framework/error.hpp"
#include "tilegrad/framework/methods.hpp"
#include "tilegrad/framework/shape.hpp"
#include "tilegrad/framework/storage.hpp"

namespace tilegrad {

class Subscript;
class Tensor;

namespace detail {
struct TensorBody;
class Indexed;
/// A handle that takes over the one reference of a new body.
inline Tensor adopt_body(TensorBody* body) noexcept;

/// How many Programs are being traced, on any thread. A trace cannot replay assignments, so it looks out for them.
inline constinit std::atomic<int> running_traces = 0;
void note_assignment(const Tensor& target, const Tensor& value) noexcept;
}  // namespace detail

/// A reference-counted handle to an n-dimensional array. Copies of the handle and views share the data, even
/// through a const handle; `clone` copies the data.
///
/// Every op whose first argument is a tensor is also a method: `x.relu()` is `relu(x)`. Methods accept a single
/// axis without braces, as in `x.sum(1)`. A `Tape` records these ops, and also indexing, `to`, `clone` and in-place
/// writes.
class Tensor : public detail::methods::Methods {
public:
    /// Makes an undefined tensor, which plays the role of Python's `None`.
    /// Test for it with `defined()`; using it as a tensor throws.
    Tensor() noexcept = default;
    Tensor(const Tensor& other) noexcept;
    Tensor(Tensor&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
    Tensor& operator=(const Tensor& other) & noexcept { return *this = Tensor(other); }
    Tensor& operator=(Tensor&& other) & noexcept {
        if (detail::running_traces.load(std::memory_order_relaxed) != 0) [[unlikely]] {
            detail::note_assignment(*this, other);
        }
        Tensor taken(std::move(other));
        std::swap(body_, taken.body_);
        return *this;
    }
    /// Assigning to a temporary view, as in `x[0] = y`, overwrites its elements as `copy_from` does. Assigning to a
    /// named tensor only rebinds the handle.
    void operator=(const Tensor& source) &&;
    void operator=(Number value) &&;
    ~Tensor();

    /// Whether the handle refers to a tensor.
    bool defined() const noexcept { return body_ != nullptr; }
    /// The length of each axis.
    const Shape& shape() const;
    /// The length of one axis; a negative axis counts from the end.
    std::int64_t size(std::int64_t axis) const;
    /// The number of axes.
    int rank() const { return static_cast<int>(shape().size()); }
    /// The number of elements.
    std::int64_t numel() const;
    /// The type of the elements.
    DType dtype() const;
    /// The distance in memory between neighbouring elements along each axis, in elements.
    const Ints& strides() const;
    /// ChannelsLast if axis 1 has a smaller stride than the spatial axes, and otherwise ChannelsFirst.
    Layout layout() const;
    /// Whether the elements are stored without gaps, in the order of `layout`.
    bool is_contiguous(Layout layout = Layout::ChannelsFirst) const;

    /// Converts to `dtype`, or returns this tensor if it already has that dtype. Conversion from float to integer
    /// truncates and saturates.
    Tensor to(DType dtype) const;
    /// Returns a contiguous copy in `layout`, or this tensor if it is already contiguous in it. Below rank 3 the
    /// two layouts are the same.
    Tensor to(Layout layout) const;
    /// Short for `to(Layout::ChannelsFirst)`.
    Tensor contiguous() const { return to(Layout::ChannelsFirst); }
    /// A deep copy, which shares no data with this tensor.
    Tensor clone() const;
    /// A view of position `index` along the first axis. A negative index counts from the end.
    Tensor operator[](std::int64_t index) const&;
    /// Python's `x[a, b, ...]`, written `x[{a, b, ...}]`, with PyTorch's rules. The result is a Tensor: a view, or
    /// a copy if a subscript is a mask or an index tensor. In both cases, `=`, compound assignment, `fill` and
    /// `copy_from` applied directly to the expression write to `x`.
    detail::Indexed operator[](std::initializer_list<Subscript> subscripts) const&;
    detail::Indexed operator[](const std::vector<Subscript>& subscripts) const&;
    detail::Indexed operator[](const Subscript& subscript) const&;

    /// PyTorch's name for `rank`.
    int dim() const { return rank(); }
    /// PyTorch's name for `reshape`. Unlike in PyTorch, it copies if the strides allow no view with that shape.
    Tensor view(const Shape& shape) const { return reshape(shape); }
    /// Like `broadcast_to`, but a length of -1 keeps that axis unchanged.
    Tensor expand(const Shape& shape) const;
    /// PyTorch's name for `tile`.
    Tensor repeat(const Ints& counts) const { return tile(counts); }
    /// The transpose of a matrix. A vector is returned unchanged.
    Tensor t() const;
    /// Drops every axis of length 1.
    Tensor squeeze() const;
    using Methods::squeeze;
    /// PyTorch's name for `stddev`.
    Tensor std(const detail::methods::Axes& axes = {}) const { return stddev(axes); }
    Tensor std(const detail::methods::Axes& axes, const VarianceOptions& options) const {
        return stddev(axes, options);
    }
    /// Takes elements from this tensor where `condition` is true, and from `other` elsewhere.
    Tensor where(const Tensor& condition, const Tensor& other) const;
    Tensor where(const Tensor& condition, Number other) const;

    /// The value of a tensor with one element, converted to `T`.
    template <class T>
    T item() const;
    /// Copies the elements into a vector in row-major order, converted to `T`.
    template <class T>
    std::vector<T> to_vector() const;
    /// A pointer to the first element, in host memory. Use `strides()` to reach the others, since the tensor may
    /// not be contiguous. `T` must match the dtype.
    template <class T>
    const T* data() const {
        return static_cast<const T*>(host_address(dtype_of<T>, false));
    }
    /// Like `data`, but writable. The library treats this call as the moment of the write, so get a new pointer
    /// after running any op.
    template <class T>
    T* mutable_data() const {
        return static_cast<T*>(host_address(dtype_of<T>, true));
    }

    /// Overwrites the elements with those of `source`, broadcast and converted as needed: PyTorch's `copy_`. A tape
    /// records the write for every view of the data, unless the data belongs to a leaf.
    const Tensor& copy_from(const Tensor& source) const;
    /// Overwrites every element with `value`: PyTorch's `fill_`. A tape records it like `copy_from`.
    const Tensor& fill(Number value) const;

    /// Sets whether this tensor is a leaf, for which `Tape::backward` computes a gradient: PyTorch's
    /// `requires_grad_`.
    Tensor& set_requires_grad(bool required = true);
    /// Whether this tensor is a leaf. Unlike in PyTorch, it is false for the results of ops; use `is_tracked` for
    /// those.
    bool requires_grad() const;
    /// The gradient that `Tape::backward` has accumulated for this leaf, or an undefined tensor if there is none.
    Tensor grad() const;
    /// Replaces `grad()`. An undefined tensor clears it.
    void set_grad(Tensor gradient) const;
    /// A tensor that shares this one's data, but that tapes treat as a constant.
    Tensor detach() const;

    /// @cond
    // Only here so that the compiler tells someone who writes `loss.backward()` what to write.
    template <bool Exists = false, class... Arguments>
    void backward(const Arguments&... /*arguments*/) const {
        static_assert(Exists, "make a tilegrad::Tape before the forward pass, and call tape.backward(loss)");
    }
    // These note that a write to the result would be lost with a temporary copy.
    Tensor operator[](std::int64_t index) &&;
    detail::Indexed operator[](std::initializer_list<Subscript> subscripts) &&;
    detail::Indexed operator[](const std::vector<Subscript>& subscripts) &&;
    detail::Indexed operator[](const Subscript& subscript) &&;
    // `x.norm({1})` looks like `x.sum({1})`, but the first argument is p.
    template <class P>
    Tensor norm(const P (&p)[1]) const = delete;
    using Methods::norm;
    template <class P>
    Tensor normalize(const P (&p)[1]) const = delete;
    using Methods::normalize;
    // For the library's own use, like everything in `detail`.
    detail::TensorBody& body() const;
    /// @endcond

private:
    friend Tensor detail::adopt_body(detail::TensorBody* body) noexcept;

    void* host_address(DType expected, bool for_writing) const;
    void read_values(void* target, DType dtype) const;
    void require_one_element() const;

    detail::TensorBody* body_ = nullptr;
};

/// A list of tensors.
using Tensors = std::vector<Tensor>;
/// Tensors by name, such as a model's weights.
using NamedTensors = std::map<std::string, Tensor>;

/// Prints the values, shape and dtype. Long axes are abbreviated.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

/// Python's `begin:end:step`, for use in `x[{...}]`. Negative bounds count from the end, and `{}` omits a bound.
/// `Slice()` is Python's `:`.
class Slice {
public:
    explicit Slice(std::optional<std::int64_t> begin = {}, std::optional<std::int64_t> end = {},
                   std::int64_t step = 1)
        : begin_(begin.value_or(0)), end_(end.value_or(INT64_MAX)), step_(step) {}

private:
    friend class detail::Indexed;
    std::int64_t begin_;
    std::int64_t end_;
    std::int64_t step_;
};

namespace detail::methods {
enum class Mark { Ellipsis, NewAxis };
}

/// Python's `...`: all the axes that the other subscripts do not index.
inline constexpr auto Ellipsis = detail::methods::Mark::Ellipsis;  // NOLINT(readability-identifier-naming)
/// Python's `None`: a new axis of length 1.
inline constexpr auto NewAxis = detail::methods::Mark::NewAxis;  // NOLINT(readability-identifier-naming)

/// One entry of `x[{...}]`: an integer, a `Slice`, `Ellipsis`, `NewAxis`, a bool mask or a tensor of indices.
class Subscript {
public:
    template <detail::methods::Integer T>
    Subscript(T position) : kind_(Kind::Position), position_(static_cast<std::int64_t>(position)) {}
    Subscript(Slice slice) : kind_(Kind::Range), slice_(slice) {}
    Subscript(detail::methods::Mark mark) : kind_(mark == Ellipsis ? Kind::Rest : Kind::Insertion) {}
    Subscript(Tensor index) : kind_(Kind::Index), index_(std::move(index)) {}

private:
    friend class detail::Indexed;
    enum class Kind { Position, Range, Rest, Insertion, Index };

    Kind kind_;
    std::int64_t position_ = 0;
    Slice slice_;
    Tensor index_;
};

namespace detail {

/// The result of `x[{...}]`. As a temporary it forwards writes to `x`. Once named, it is an ordinary Tensor.
class Indexed : public Tensor {
public:
    Indexed(const Tensor& base, const Subscript* subscripts, std::size_t count, bool is_of_temporary = false);
    Indexed(const Indexed& other) : Tensor(other) {}
    Indexed(Indexed&& other) noexcept : Tensor(std::move(other)) {}
    ~Indexed() = default;

    Tensor& operator=(const Indexed& other) & noexcept { return *this = static_cast<const Tensor&>(other); }
    Tensor& operator=(const Tensor& other) & noexcept {
        target_ = Tensor();
        return Tensor::operator=(other);
    }
    void operator=(const Tensor& source) && { std::move(*this).copy_from(source); }
    void operator=(Number value) && { std::move(*this).fill(value); }

    const Tensor& copy_from(const Tensor& source) const& { return Tensor::copy_from(source); }
    const Tensor& fill(Number value) const& { return Tensor::fill(value); }
    void copy_from(const Tensor& source) &&;
    void fill(Number value) &&;

    void operator+=(const Tensor& b) &&;
    void operator-=(const Tensor& b) &&;
    void operator*=(const Tensor& b) &&;
    void operator/=(const Tensor& b) &&;
    void operator+=(Number b) &&;
    void operator-=(Number b) &&;
    void operator*=(Number b) &&;
    void operator/=(Number b) &&;

    /// A copy of the base, whose first axes tensors index, with `values` written or added at these places.
    Tensor put(std::string_view op, const Tensor& values, bool adds) const;

private:
    struct Selection;

    static Selection select_from(const Tensor& base, const Subscript* first, std::size_t count);
    /// `arranged` with the indexed axes as one. It may be a copy.
    Tensor joined(const Tensor& arranged) const;
    /// `values`, broadcast to this shape, as the source of an index_copy to `table`.
    Tensor source_for(std::string_view op, const Tensor& table, const Tensor& values) const;
    void write_back(std::string_view op, const Tensor& values) const;
    void update(std::string_view op, const Tensor& result);

    // The handles are empty if this is a view.
    Tensor target_;     ///< A view of the base with its indexed axes side by side.
    Tensor positions_;  ///< Of the picks among those axes.
    int first_axis_ = 0;
    int axis_count_ = 0;
};

/// Why values that depend on a leaf are treated as constants, although the user did not detach them.
struct Cut {
    enum class Cause : std::uint8_t { Gradient, Recomputed, Freed, UnrecordedWrite };
    std::uint64_t recording = 0;  ///< The recording that lost the path from the leaf to them, if any.
    Cause cause = Cause::Gradient;
};

/// Where a recording keeps a tensor that one of its ops made. Only autograd reads it.
struct TapeMark {
    std::uint64_t recording = 0;
    std::uint64_t slot = 0;
    std::uint32_t version = 0;  ///< Of the storage. The slot, or the lack of one, accounts for the writes up to it.
};

/// What the copies of one Tensor handle share. A view has a body of its own, on the same storage.
struct TensorBody {
    ReferenceCount references;
    DType dtype = DType::Float32;
    bool row_major = true;
    bool requires_grad = false;
    bool is_declared = false;  ///< `set_requires_grad` has been called on it, to train it or to freeze it.
    bool is_view = false;
    bool is_of_temporary = false;  ///< It is a subscript of a tensor that had no name and shared nothing.
    bool awaits_program = false;   ///< It has no gradient yet, but the first run of a Program will give it one.
    std::uint32_t family = 0;      ///< Tensors of one family see each other's recorded writes. `detach` starts one.
    std::int64_t numel = 0;
    std::byte* data = nullptr;
    Storage* storage = nullptr;
    Shape shape;
    Ints strides;
    TapeMark mark;
    Cut cut;
    Tensor grad;
};

inline Tensor adopt_body(TensorBody* body) noexcept {
    Tensor handle;
    handle.body_ = body;
    return handle;
}

void destroy(TensorBody* body) noexcept;
[[noreturn]] void fail_on_empty_handle();

/// The type that `T` is read through: itself if a dtype has it, else the widest of its kind.
template <class T>
using Carrier =
    std::conditional_t<std::is_same_v<T, float> || std::is_class_v<T>, T,
                       std::conditional_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, std::int64_t, double>>;

}  // namespace detail

/// @cond
inline Tensor::Tensor(const Tensor& other) noexcept : body_(other.body_) {
    if (body_ != nullptr) body_->references.retain();
}

inline Tensor::~Tensor() {
    if (body_ != nullptr && body_->references.release()) detail::destroy(body_);
}

inline detail::TensorBody& Tensor::body() const {
    if (body_ == nullptr) [[unlikely]] {
        detail::fail_on_empty_handle();
    }
    return *body_;
}

inline const Shape& Tensor::shape() const { return body().shape; }
inline const Ints& Tensor::strides() const { return body().strides; }
inline std::int64_t Tensor::numel() const { return body().numel; }
inline DType Tensor::dtype() const { return body().dtype; }
inline bool Tensor::requires_grad() const { return body().requires_grad; }

inline detail::Indexed Tensor::operator[](std::initializer_list<Subscript> subscripts) const& {
    return {*this, subscripts.begin(), subscripts.size()};
}
inline detail::Indexed Tensor::operator[](const std::vector<Subscript>& subscripts) const& {
    return {*this, subscripts.data(), subscripts.size()};
}
inline detail::Indexed Tensor::operator[](const Subscript& subscript) const& { return {*this, &subscript, 1}; }

template <class T>
T Tensor::item() const {
    require_one_element();
    detail::Carrier<T> value{};
    read_values(&value, dtype_of<detail::Carrier<T>>);
    return static_cast<T>(value);
}

template <class T>
std::vector<T> Tensor::to_vector() const {
    using Read = std::conditional_t<std::is_same_v<T, std::uint8_t>, T, detail::Carrier<T>>;
    std::vector<Read> values(static_cast<std::size_t>(numel()));
    read_values(values.data(), dtype_of<Read>);
    if constexpr (std::is_same_v<T, Read>) {
        return values;
    } else {
        return std::vector<T>(values.begin(), values.end());
    }
}
/// @endcond

}  // namespace tilegrad
