// One use of a kernel in backends/gpu/kernels/. Its arguments are declared here, once: the kernel's text finds them
// by name, and its signature is written for it.
#pragma once

#include "tilegrad/backends/gpu/runtime/gpu.hpp"

namespace tilegrad::detail::gpu {

inline constexpr int group_size = 256;
/// The elements that a thread loads at once, where they are aligned.
inline constexpr int pack_width = 4;

/// Where a call runs, and in whose name.
struct Task {
    Gpu& gpu;
    std::string_view op;
    TensorCores tensor_cores;
};

/// The text of kernels/NAME.cl. The build defines it.
std::string_view kernel_file(std::string_view name);

/// The name of a dtype in a kernel. 16-bit floats are their bits.
std::string_view c_type(DType dtype);

/// The names that it is given must live until it has run.
class Launch {
public:
    /// `KERNEL(kernel)` of kernels/FILE.cl, which computes in `dtype` and knows that as `T`.
    Launch(const Task& task, std::string_view file, std::string_view kernel, DType dtype);

    // Operands. An undefined tensor is allowed, and makes `has_NAME` 0.
    Launch& operand(std::string_view name, const Tensor& x, Operand::Access access);
    Launch& reads(std::string_view name, const Tensor& x) { return operand(name, x, Operand::Access::Read); }
    /// The kernel must write every element.
    Launch& writes(std::string_view name, const Tensor& y) { return operand(name, y, Operand::Access::Write); }
    Launch& updates(std::string_view name, const Tensor& y) { return operand(name, y, Operand::Access::Update); }

    // Values, which may change without another compile.

    /// An `Index`. That is 32 bits wide if all of them, and all operands, are small enough.
    Launch& index(std::string_view name, std::int64_t value);
    /// An array of them, called NAME and then `suffix`.
    Launch& indices(std::string_view name, const Ints& values, std::string_view suffix = "");
    /// A `Divisor`, which is positive.
    Launch& divisor(std::string_view name, std::int64_t value);
    Launch& divisors(std::string_view name, const Ints& values);
    /// A `long`.
    Launch& integer(std::string_view name, std::int64_t value);
    /// A `T`, or a number of another compute dtype.
    Launch& number(std::string_view name, double value) { return number(name, value, dtype_); }
    Launch& number(std::string_view name, double value, DType dtype);
    /// Lets the kernel REPORT `fault`.
    Launch& may_report(Fault::Kind kind, std::string_view message = "");
    /// Lets it ask HAS_FAULT.
    Launch& sees_faults();

    // Macros. Each other value is another kernel to compile.
    Launch& define(std::string_view name, std::int64_t value);
    Launch& define(std::string_view name, std::string_view text);
    /// Gives the kernel these statements, in place of those in its file.
    Launch& body(std::string_view text);

    /// The `lengths` that LOCATE counts through, and `strides` for the OFFSET of an operand. Both go from the
    /// outermost axis to the innermost.
    Launch& axes(const Shape& lengths);
    Launch& strides(std::string_view name, const Ints& steps);

    void run(std::int64_t groups, int threads = group_size);
    /// With a thread for each of `count` things, and `count` as an argument.
    void run_for(std::int64_t count);

private:
    enum class Kind : char { Tensor, Absent, Index, Divisor, Integer, Number, Macro, TextMacro };

    struct Parameter {
        Kind kind;
        std::string_view name;
        std::string_view suffix;  ///< Or the text of a macro.
        std::int64_t detail;      ///< A dtype, the length of an array or else -1, or the value of a macro.
    };

    Launch& add(Parameter parameter);
    void add_index(std::int64_t value);
    void add_divisor(std::int64_t value);
    std::string source() const;

    const Task& task_;
    std::string_view file_;
    std::string_view kernel_;
    std::string_view body_;
    DType dtype_;
    bool is_wide_ = false;
    SmallVector<Parameter, 40> parameters_;
    std::vector<RecordedOperand> operands_;
    Step step_;
};

/// How many bytes, up to `gpu_alignment`, the first element of `x` is aligned to on a GPU.
std::int64_t alignment_of(const Tensor& x);
/// Whether a pack of elements may be loaded from the start of `x`. An undefined tensor passes.
bool starts_pack(const Tensor& x);
/// `x` as integers or float16 of the same size, so that one kernel moves every dtype.
Tensor as_bits(const Tensor& x);

}  // namespace tilegrad::detail::gpu
