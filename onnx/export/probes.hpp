#pragma once

#include "tilegrad/onnx.hpp"
#include "tilegrad/onnx/graph.hpp"

namespace tilegrad::detail::onnx {

/// Makes the inputs that a function is traced with: the samples, with other values and other dynamic lengths.
class Probes {
public:
    /// A dynamic length, and the axes that have it.
    struct Dimension {
        std::string name;
        std::int64_t sample_length;
        std::vector<std::pair<std::size_t, int>> axes;  ///< The number of an input, and one of its axes.

        bool is_batch() const { return name == "batch"; }
    };
    /// What is done to the samples' values.
    struct Changes {
        bool keeps_whole_numbers = false;  ///< Floats that are whole stay, since they may be labels or positions.
        bool shuffles_integers =
            false;  ///< A tensor of whole numbers, such as a mask, is drawn from its own elements.
    };

    /// Fails in the name of `file` if the options name axes that the samples lack.
    Probes(std::string_view file, const Tensors& samples, const Names& input_names,
           const tilegrad::onnx::ExportOptions& options);

    const std::vector<Dimension>& dimensions() const { return dimensions_; }
    Ints sample_lengths() const;
    /// Inputs with one of `lengths` for each dimension. Floats within [0, 1] stay so.
    Tensors inputs(const Ints& lengths, Changes changes) const;
    /// As in "a batch of 3, a height of 40".
    std::string describe(const Ints& lengths) const;

private:
    void add_axis(std::string_view file, const std::string& name, std::size_t input, int axis);
    bool is_dynamic(std::size_t input, int axis) const;

    Tensors samples_;
    std::vector<Dimension> dimensions_;
};

}  // namespace tilegrad::detail::onnx
