#pragma once

#include <optional>

#include "tilegrad/backends/cpu/map/row_kernels.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/record/call_record.hpp"

namespace tilegrad::detail {

/// Calls the row kernels of a chain in turn, on pieces that stay in the level 1 cache.
class ChainRunner {
public:
    ChainRunner(const Chain& chain, std::span<const RecordedOperand> operands);

    /// For one element, in copies of one float.
    double cost() const { return cost_; }
    std::size_t scratch_bytes() const { return scratch_bytes_; }

    /// Computes `elements`. A prologue writes its joint value for them from `joint` on.
    void run(std::span<const RecordedOperand> operands, Range elements, std::byte* scratch, std::byte* joint) const;

private:
    /// Where a value is, and how one link gets it into or out of its compute dtype.
    struct Row {
        enum class Home { Contiguous, Strided, Scratch, Joint };

        Home home;
        std::size_t position;  ///< Of the operand, or of the first byte in the scratch.
        std::int64_t element_size;
        RowCopy convert;
        bool is_converted;
        std::size_t stage = 0;  ///< Where in the scratch it is converted or gathered, if it must be.
    };

    struct Link {
        RowKernel kernel;  ///< Null for a conversion, whose input is converted into its output.
        Constants constants;
        std::int64_t compute_size;
        SmallVector<Row> inputs;
        Row output;
        std::optional<Row> function_value;  ///< The second output of a gradient's `with_function`.
    };

    std::vector<Link> links_;
    double cost_ = 0;
    std::size_t scratch_bytes_ = 0;
};

}  // namespace tilegrad::detail
