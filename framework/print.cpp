#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "tilegrad/framework/format.hpp"
#include "tilegrad/framework/tensor.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad {
namespace {

constexpr std::int64_t most_printed_in_full = 1000;
constexpr std::int64_t printed_at_each_end = 3;

/// Lays out the brackets first, so that all values can be given the width of the widest.
class Printer {
public:
    explicit Printer(const Tensor& tensor) : abridged_(tensor.numel() > most_printed_in_full) { add(tensor, 0); }

    void write(std::ostream& out) const {
        std::size_t width = 0;
        for (const Cell& cell : cells_) width = std::max(width, cell.value.size());
        for (const Cell& cell : cells_)
            out << cell.lead << std::string(width - cell.value.size(), ' ') << cell.value;
        out << pending_;
    }

private:
    struct Cell {
        std::string lead;
        std::string value;
    };

    static std::string text_of(const Tensor& element) {
        if (element.dtype() == DType::Bool) return element.item<bool>() ? "true" : "false";
        if (!is_floating(element.dtype())) return std::to_string(element.item<std::int64_t>());
        return fmt::format("{:.6g}", element.item<double>());
    }

    void add(const Tensor& part, std::size_t depth) {
        if (part.rank() == 0) return cells_.push_back({std::exchange(pending_, {}), text_of(part)});
        const Shape shape(part.shape().begin() + 1, part.shape().end());
        const Ints strides(part.strides().begin() + 1, part.strides().end());
        const std::string gap =
            shape.empty() ? ", " : "," + std::string(shape.size(), '\n') + std::string(depth + 1, ' ');
        const std::int64_t length = part.numel() == 0 ? 0 : part.size(0);
        pending_ += '[';
        for (std::int64_t i = 0; i < length; ++i) {
            if (i > 0) pending_ += gap;
            if (abridged_ && i == printed_at_each_end && length > 2 * printed_at_each_end) {
                pending_ += "..." + gap;
                i = length - printed_at_each_end;
            }
            add(detail::strided_view(part, shape, strides, i * part.strides()[0]), depth + 1);
        }
        pending_ += ']';
    }

    bool abridged_;
    std::vector<Cell> cells_;
    std::string pending_;
};

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
    if (!tensor.defined()) return out << "(undefined tensor)";
    Printer(tensor).write(out);
    return out << ' ' << tensor.dtype() << ' ' << tensor.shape();
}

}  // namespace tilegrad
