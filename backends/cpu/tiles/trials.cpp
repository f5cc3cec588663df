// An access through a raw pointer cannot be watched, but its effect can: the memory around each box holds other
// bytes in each trial, so results that depend on it differ. More trials then find out which memory that was.
#include "tilegrad/backends/cpu/tiles/trials.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tilegrad/backends/cpu/tiles/execute.hpp"
#include "tilegrad/backends/cpu/tiles/guarded_tile.hpp"
#include "tilegrad/backends/cpu/tiles/isolation.hpp"
#include "tilegrad/backends/cpu/tiles/trial_plans.hpp"
#include "tilegrad/framework/host_copy.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/framework/random_word.hpp"

namespace tilegrad::detail {
namespace {

// What these bytes are in every floating dtype. A maximum or a minimum may skip a NaN, but not both others.
constexpr std::byte zeros{0x00};
constexpr std::byte nans{0xFF};
constexpr std::byte huge{0x7B};
constexpr std::byte minus_huge{0xFB};

/// The elements of each output, row-major; nothing for the inputs.
using Outputs = std::vector<std::vector<std::byte>>;
using Poisons = std::vector<Poison>;

bool is_output(const Placed& operand) { return operand.defined && operand.access != Operand::Access::Read; }

std::vector<double> as_doubles(const std::vector<std::byte>& elements, DType dtype) {
    std::vector<double> values(elements.size() / size_of(dtype));
    if (!values.empty()) row_copy(dtype, DType::Float64)(elements.data(), 1, values.data(), 1, std::ssize(values));
    return values;
}

double largest_finite(const std::vector<double>& values) {
    double largest = 0;
    for (const double value : values) largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    return largest;
}

double largest_finite(const View& view) {
    const Shape shape = distinct_shape(view);
    std::vector<double> values(element_count("check", shape));
    copy_box(shape, {view.bytes, view.dtype, view.strides},
             {reinterpret_cast<std::byte*>(values.data()), DType::Float64, dense_strides(shape).data()});
    return largest_finite(values);
}

/// Flips the last bit of about half the elements of a tile's copy. A second call undoes it.
void flip_last_bits(const View& copy, std::uint64_t key) {
    for (std::uint64_t at = 0, end = box_bytes(copy); at < end; at += size_of(copy.dtype))
        copy.bytes[at] ^= static_cast<std::byte>(random_word(key, at) & 1U);
}

std::string shown_index(std::int64_t flat, const Shape& shape) {
    std::vector<std::int64_t> index(shape.size());
    for (std::size_t axis = shape.size(); axis-- > 0; flat /= shape[axis]) index[axis] = flat % shape[axis];
    return fmt::format("[{}]", fmt::join(index, ", "));
}

/// An element that two trials disagree on.
struct Difference {
    std::string element;
    double value;
    double expected;
};

class Trials {
public:
    Trials(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
           std::span<const std::string> labels, TrialOptions options)
        : work_(work),
          plan_(plan),
          operands_(operands),
          kernel_(kernel),
          labels_(labels),
          options_(options),
          initial_(outputs()),
          scales_(operands.size()) {}

    std::int64_t run() {
        const Plan fine = trial_plan(work_, operands_, TrialCut::Fine);
        const Plan thirds = trial_plan(work_, operands_, TrialCut::Thirds);
        const Plan halves = trial_plan(work_, operands_, TrialCut::Halves);
        for (const Plan* cut : {&fine, &thirds, &halves}) require_one_writer(*cut);

        expected_ = guarded(plan_, everywhere(zeros));
        try_cut(fine, nans);
        // Running the blocks last to first shows one that reads what a later one writes.
        const Outputs in_turn = try_cut(thirds, huge, true);
        try_cut(halves, minus_huge);

        const DeviceOptions& device = current_device().options();
        if (options_.on_workers) try_workers(thirds, in_turn, device);
        if (!device.isolated) {
            for (const TrialCut cut : {TrialCut::Thirds, TrialCut::Halves})
                try_in_place(trial_plan(work_, operands_, cut, &Axis::grain));
            try_in_place(plan_);
        }
        reset();
        return std::max(fine.chains * fine.stages, thirds.chains * thirds.stages);
    }

private:
    Poisons everywhere(std::byte value) const { return Poisons(operands_.size() + 1, {value, value}); }

    Outputs outputs() const {
        Outputs all(operands_.size());
        for (std::size_t i = 0; i < all.size(); ++i) {
            const Placed& y = operands_[i];
            if (!is_output(y)) continue;
            all[i].resize(element_count(work_.name, *y.shape) * size_of(y.dtype));
            copy_box(*y.shape, {y.data, y.dtype, y.strides->data()},
                     {all[i].data(), y.dtype, dense_strides(*y.shape).data()});
        }
        return all;
    }

    /// Undoes the trial before. An input may share its memory with an output, and a kernel may draw a random key.
    void reset() {
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            const Placed& y = operands_[i];
            if (!is_output(y)) continue;
            copy_box(*y.shape, {initial_[i].data(), y.dtype, dense_strides(*y.shape).data()},
                     {y.data, y.dtype, y.strides->data()});
        }
        set_random_state(random_);
    }

    void require_one_writer(const Plan& cut) const {
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            const auto overlap = is_output(operands_[i]) ? find_overlap(cut, operands_[i]) : std::nullopt;
            if (!overlap) continue;
            throw KernelFault(fmt::format(
                "the blocks {}:{} and {}:{} along axis {} of the space overlap in {}, so workers would race; "
                "expected one writer for each element. Let each block gather what it writes, or use Axis::whole. "
                "If the blocks add up a sum, set Axis::summed",
                overlap->first.begin, overlap->first.end, overlap->second.begin, overlap->second.end, overlap->axis,
                labels_[i]));
        }
    }

    /// A sum that cancels has the rounding errors of its stages, so their sizes are noted too.
    void note_scales(const Block& block) {
        for (std::size_t i = 0; i < operands_.size(); ++i) {
            if (is_output(operands_[i])) scales_[i] = std::max(scales_[i], largest_finite(block.views[i]));
        }
    }

    /// Terms may cancel within a block too. How far the inputs' last bits move an output shows how large they are.
    void note_cancellation(const Plan& cut) {
        double largest_input = 0;
        double epsilon = 0x1p-52;
        const auto flip = [&](const Block& block) {
            for (std::size_t i = 0; i < operands_.size(); ++i) {
                const View& view = block.views[i];
                if (!operands_[i].defined || is_output(operands_[i]) || view.dtype < DType::Float32) continue;
                flip_last_bits(view, i);
                largest_input = std::max(largest_input, largest_finite(view));
                if (view.dtype == DType::Float32) epsilon = 0x1p-23;
            }
        };
        const Outputs plain = guarded(cut, everywhere(zeros), kernel_, false, true);
        const Outputs moved = guarded(cut, everywhere(zeros), [&](const Block& block) {
            flip(block);
            kernel_(block);
            flip(block);
        });
        for (std::size_t i = 0; i < moved.size(); ++i) {
            std::vector<double> changes = as_doubles(moved[i], operands_[i].dtype);
            std::ranges::transform(changes, as_doubles(plain[i], operands_[i].dtype), changes.begin(),
                                   std::minus());
            // At a tie or a jump, the last bit moves an output without any rounding.
            scales_[i] = std::max(scales_[i], std::min(largest_finite(changes) / epsilon, largest_input));
        }
    }

    /// The first element of `actual` that differs from the expected one by more than rounding. It may run trials.
    std::optional<Difference> beyond_rounding(const Outputs& actual, const Plan& cut) {
        if (!compare(actual, expected_, tolerance(cut))) return std::nullopt;
        note_cancellation(trial_plan(work_, operands_, TrialCut::Fine));
        return compare(actual, expected_, tolerance(cut));
    }

    Outputs guarded(const Plan& cut, const Poisons& poisons) { return guarded(cut, poisons, kernel_); }

    Outputs guarded(const Plan& cut, const Poisons& poisons, const Kernel& kernel, bool backwards = false,
                    bool notes_scales = false) {
        reset();
        GuardedTile tile(operands_, cut.scratch_bytes, labels_, poisons);
        const Kernel on_tile = [&](const Block& block) {
            tile.run(block, kernel);
            if (notes_scales && cut.stages > 1) note_scales(block);
        };
        execute_in_turn(cut, operands_, on_tile, backwards);
        tile.require_clean_margins();
        return outputs();
    }

    Outputs try_cut(const Plan& cut, std::byte poison, bool backwards = false) {
        try {
            Outputs actual = guarded(cut, everywhere(poison), kernel_, backwards);
            const auto difference = beyond_rounding(actual, cut);
            if (!difference) return actual;
            find_undefined_read(cut);
            find_undefined_read(plan_);
            throw KernelFault(
                fmt::format("{} is {} when the space is cut into blocks of {}, but {} with blocks of {}; expected "
                            "the same for any cut. Check the edges of the blocks, the use of Block::first and "
                            "Axis::unit, and whether an input is also an output",
                            difference->element, difference->value, to_string(cut.piece), difference->expected,
                            to_string(plan_.piece)));
        } catch (const KernelFault&) {
            throw;
        } catch (const std::exception& error) {
            throw KernelFault(fmt::format("the kernel throws only when its space is cut into blocks of {}: {}",
                                          to_string(cut.piece), error.what()));
        }
    }

    void run_unguarded(const Plan& cut, const DeviceOptions& device) {
        reset();
        const Buffer workspace(workspace_bytes(cut, operands_, device));
        execute(cut, operands_, kernel_, device, workspace.data());
    }

    void try_workers(const Plan& cut, const Outputs& in_turn, const DeviceOptions& device) {
        // Each worker gets room for the whole tensors.
        const DeviceOptions roomy{device.tiles, SIZE_MAX / 2, std::min(device.workers, 4), true};
        run_unguarded(cut, roomy);
        if (const auto difference = compare(outputs(), in_turn, 0)) {
            throw KernelFault(
                fmt::format("{} is {} on {} workers, but {} on one; expected blocks that share no state",
                            difference->element, difference->value, roomy.workers, difference->expected));
        }
    }

    void try_in_place(const Plan& cut) {
        run_unguarded(cut, {.tiles = 1, .workers = 1});
        if (const auto difference = beyond_rounding(outputs(), cut)) {
            throw KernelFault(fmt::format(
                "{} is {} when blocks of {} work in the tensors themselves, but {} on copies of their boxes; "
                "expected "
                "the same. Take pointers and strides from the views, and let no input share memory with an output",
                difference->element, difference->value, to_string(cut.piece), difference->expected));
        }
    }

    /// Poisons one part of the tile at a time, and throws if the results of `cut` depend on it.
    void find_undefined_read(const Plan& cut) {
        const Outputs clean = guarded(cut, everywhere(zeros));
        if (const auto difference = compare(guarded(cut, everywhere(zeros)), clean, 0)) {
            throw KernelFault(fmt::format("{} is {} in one run and {} in the next; expected a kernel without state",
                                          difference->element, difference->expected, difference->value));
        }
        for (const std::byte poison : {nans, huge, minus_huge}) {
            if (!compare(guarded(cut, everywhere(poison)), clean, 0)) continue;
            for (const auto part : {&Poison::around, &Poison::inside}) {
                for (std::size_t i = 0; i <= operands_.size(); ++i) {
                    Poisons poisons = everywhere(zeros);
                    poisons[i].*part = poison;
                    if (const auto difference = compare(guarded(cut, poisons), clean, 0))
                        throw KernelFault(undefined_text(i, part == &Poison::around, *difference, cut));
                }
            }
        }
    }

    std::string undefined_text(std::size_t room, bool around, const Difference& difference, const Plan& cut) const {
        const bool is_scratch = room == operands_.size();
        const std::string where =
            fmt::format("as {} shows with blocks of {}", difference.element, to_string(cut.piece));
        if (is_scratch && around)
            return fmt::format("the kernel read outside its scratch, {}; ask for more in Work::scratch", where);
        if (is_scratch) return fmt::format("the kernel read its scratch before writing it, {}", where);
        if (around)
            return fmt::format("the kernel read outside its box of {}, {}; declare a wider reach", labels_[room],
                               where);
        return fmt::format(
            "the kernel left part of its box of {} unwritten, or read it before writing it, {}; write every "
            "element "
            "when Block::first holds, or declare the operand with updates()",
            labels_[room], where);
    }

    /// What another order of additions may change, relative to an output's largest value.
    double tolerance(const Plan& cut) const {
        // An output may be wider than the arithmetic that leads to it.
        double usual = 0;
        for (const Placed& operand : operands_) {
            if (operand.defined) usual = std::max(usual, usual_tolerance(operand.dtype));
        }
        double terms = 1;
        for (const Axis& axis : work_.space) terms *= axis.summed ? static_cast<double>(axis.length) : 1;
        const bool is_staged = std::max(cut.stages, plan_.stages) > 1;
        const double growth = !is_staged ? 1 : 4 + (usual < 1e-3 ? std::sqrt(terms) / 16 : 0);
        return std::max({options_.tolerance, usual * growth, usual_tolerance(DType::Float64)});
    }

    /// The first element that differs by more than `tolerance`; with 0, in any bit.
    std::optional<Difference> compare(const Outputs& actual, const Outputs& expected, double tolerance) const {
        for (std::size_t i = 0; i < actual.size(); ++i) {
            if (actual[i] == expected[i]) continue;
            const DType dtype = operands_[i].dtype;
            const std::vector<double> got = as_doubles(actual[i], dtype);
            const std::vector<double> wanted = as_doubles(expected[i], dtype);
            const double scale = std::max(scales_[i], largest_finite(wanted));
            const std::size_t size = size_of(dtype);
            for (std::size_t k = 0; k < got.size(); ++k) {
                if (std::memcmp(&actual[i][k * size], &expected[i][k * size], size) == 0) continue;
                // Where infinities meet, the order of a sum decides between them and NaN.
                const bool is_close = std::abs(got[k] - wanted[k]) <= tolerance * scale ||
                                      (!std::isfinite(got[k]) && !std::isfinite(wanted[k]));
                if (tolerance > 0 && is_floating(dtype) && is_close) continue;
                const std::string index = shown_index(static_cast<std::int64_t>(k), *operands_[i].shape);
                return Difference{fmt::format("element {} of {}", index, labels_[i]), got[k], wanted[k]};
            }
        }
        return std::nullopt;
    }

    const Work& work_;
    const Plan& plan_;
    Placement operands_;
    const Kernel& kernel_;
    std::span<const std::string> labels_;
    TrialOptions options_;
    RandomState random_ = random_state();
    Outputs initial_;
    Outputs expected_;
    std::vector<double> scales_;  ///< For each output, the size of the terms that cancel in it, if known.
};

}  // namespace

double usual_tolerance(DType dtype) {
    switch (dtype) {
        case DType::Float64: return 1e-7;
        case DType::Float32: return 1e-5;
        case DType::Float16: return 4e-3;
        case DType::BFloat16: return 3e-2;
        default: return 0;
    }
}

std::int64_t try_kernel(const Work& work, const Plan& plan, Placement operands, const Kernel& kernel,
                        std::span<const std::string> labels, TrialOptions options) {
    return Trials(work, plan, operands, kernel, labels, options).run();
}

}  // namespace tilegrad::detail
