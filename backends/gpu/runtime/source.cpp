// Writes the whole text of a kernel: its macros, the prelude, the helpers of its file, its signature and its body.
#include <algorithm>

#include "tilegrad/backends/gpu/runtime/launch.hpp"
#include "tilegrad/framework/format.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// The value `v` of one dtype as another, by the rules of `Tensor::to`.
std::string conversion(DType from, DType to) {
    if (from == to) return "(v)";
    std::string value = "(v)";
    if (size_of(from) == 2) value = fmt::format("from_{}(v)", to_string(from));
    if (size_of(to) == 2) return fmt::format("to_{}((float){})", to_string(to), value);
    if (to == DType::Bool) return fmt::format("((uchar)({} != 0))", value);
    if (!is_floating(from) || is_floating(to)) return fmt::format("(({}){})", c_type(to), value);
    const std::int64_t largest = to == DType::UInt8 ? 255 : INT64_MAX >> (64 - 8 * size_of(to));
    return fmt::format("(({})SATURATED({}, {}, {}L))", c_type(to), value,
                       to == DType::UInt8 ? "0L" : fmt::format("(-{}L - 1)", largest), largest);
}

struct FileParts {
    std::string helpers;
    std::string body;
};

/// A kernel goes from a line `KERNEL(name) {` to the next line `}`. All other lines are helpers.
FileParts parts_of(std::string_view file, std::string_view kernel) {
    FileParts parts;
    const std::string wanted = fmt::format("KERNEL({}) {{\n", kernel);
    for (std::string_view rest = kernel_file(file); !rest.empty();) {
        if (rest.starts_with("KERNEL(")) {
            const std::size_t end = rest.find("\n}\n") + 1;
            if (rest.starts_with(wanted)) parts.body = rest.substr(wanted.size(), end - wanted.size());
            rest.remove_prefix(end + 2);
            continue;
        }
        const std::string_view line = rest.substr(0, rest.find('\n') + 1);
        rest.remove_prefix(line.size());
        constexpr std::string_view include = "#include \"";
        if (line.starts_with(include)) {
            parts.helpers += parts_of(line.substr(include.size(), line.find('.') - include.size()), "").helpers;
        } else if (!line.starts_with("//")) {
            parts.helpers += line;
        }
    }
    return parts;
}

/// `value(slot)` for each element of an array, or for a single value if `length` is negative.
std::string declaration(std::string_view type, const std::string& name, std::int64_t length, const auto& value) {
    if (length < 0) return fmt::format("const {} {} = {};\n", type, name, value());
    std::string values = length == 0 ? "0" : "";
    for (std::int64_t i = 0; i < length; ++i) values += value() + ", ";
    return fmt::format("const {} {}[] = {{{}}};\n", type, name, values);
}

}  // namespace

std::string_view c_type(DType dtype) {
    constexpr std::string_view names[] = {"uchar",  "uchar",  "signed char", "int",   "long",
                                          "ushort", "ushort", "float",       "double"};
    return names[static_cast<int>(dtype)];
}

std::string Launch::source() const {
    std::string macros = fmt::format(
        "#define T {}\n#define T_IS_FLOATING {:d}\n#define T_IS_DOUBLE {:d}\n#define HAS_DOUBLE {:d}\n"
        "#define IS_WIDE {:d}\n",
        c_type(dtype_), is_floating(dtype_), dtype_ == DType::Float64, task_.gpu.has_float64(), is_wide_);
    std::string types;
    std::string buffers;
    std::string locals;
    int addresses = 0;
    int slot = 0;
    const auto add_pointer = [&](std::string_view type, std::string_view name) {
        buffers += fmt::format(" BUFFER({})", addresses);
        locals += fmt::format("GLOBAL {0}* const {1} = (GLOBAL {0}*)ADDRESS({2});\n", type, name, addresses++);
    };
    const auto next = [&] { return fmt::format("arguments.values[{}]", slot++); };
    for (const auto& [kind, short_name, suffix, detail] : parameters_) {
        const std::string name = std::string(short_name).append(kind == Kind::TextMacro ? "" : suffix);
        const auto dtype = static_cast<DType>(detail);
        switch (kind) {
            case Kind::Tensor:
                macros += fmt::format("#define has_{0} 1\n#define {0}_load(v) {1}\n#define {0}_store(v) {2}\n",
                                      name, conversion(dtype, dtype_), conversion(dtype_, dtype));
                types += fmt::format("DECLARE_PACK({}, {})\n", name, c_type(dtype));
                add_pointer(c_type(dtype), name);
                break;
            case Kind::Absent: macros += fmt::format("#define has_{} 0\n", name); break;
            case Kind::Index:
                locals += declaration("Index", name, detail, [&] { return "(Index)" + next(); });
                break;
            case Kind::Integer: locals += declaration("long", name, detail, next); break;
            case Kind::Divisor:
                locals += declaration("Divisor", name, detail, [&] {
                    const std::string value = next();
                    return fmt::format("DIVISOR({}, {})", value, next());
                });
                break;
            case Kind::Number:
                locals += fmt::format("const {0} {1} = {0}_from_bits({2});\n", c_type(dtype), name, next());
                break;
            case Kind::Macro: macros += fmt::format("#define {} {}\n", name, detail); break;
            case Kind::TextMacro: macros += fmt::format("#define {} {}\n", name, suffix); break;
        }
    }
    if (step_.sees_faults) add_pointer("long", "fault_record");

    const FileParts parts = parts_of(file_, kernel_);
    return fmt::format(
        "{}{}{}{}typedef struct {{ Slot addresses[{}]; long values[{}]; }} Arguments;\n"
        "ENTRY tilegrad_{}(const Arguments arguments{}) {{\n{}#line 1\n{}\n}}\n",
        macros, parts_of("prelude", "").helpers, types, parts.helpers, addresses, slot, kernel_, buffers, locals,
        body_.empty() ? parts.body : body_);
}

}  // namespace tilegrad::detail::gpu
