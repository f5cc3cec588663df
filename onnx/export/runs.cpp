#include "tilegrad/onnx/export/runs.hpp"

#include <bit>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"

namespace tilegrad::detail::onnx {
namespace {

/// Lengths are rounded by strides and multiplied with each other, which takes many traces to tell apart.
constexpr std::size_t scattered_runs = 16;
constexpr int max_attempts = 200;
/// However short a sample is, some traces are this much longer.
constexpr std::int64_t least_reach = 24;
/// A whole period of the largest divisor that formulas have.
constexpr std::int64_t consecutive_reach = 64;
constexpr std::int64_t far_factor = 5;

/// `length`, moved by a multiple of `step`. Half are shorter, for a model whose longest input is the sample.
std::int64_t length_near(std::int64_t length, std::int64_t step) {
    const auto share = rand({}, DType::Float64).item<double>();
    // Length 1 would broadcast.
    const std::int64_t steps_down = (length - std::max<std::int64_t>(length / 2, 2)) / step;
    const bool goes_down = steps_down > 0 && rand({}).item<double>() < 0.5;
    const std::int64_t steps =
        goes_down ? steps_down : std::max<std::int64_t>(std::max(length / 2, least_reach) / step, 4);
    // The square favours small moves, which more models accept.
    const auto move = 1 + static_cast<std::int64_t>(share * share * static_cast<double>(steps));
    return length + (goes_down ? -move : move) * step;
}

}  // namespace

Runner::Runner(std::string_view file, const Probes& probes, const Tensors& samples,
               std::function<CallGraph(const Tensors&)> trace)
    : file_(file),
      probes_(probes),
      trace_(std::move(trace)),
      on_samples_{probes.sample_lengths(), samples, trace_(samples), {}} {
    Runs unused;
    changes_.keeps_whole_numbers = !try_run(unused, on_samples_.lengths, {});
    changes_.shuffles_integers = std::ranges::any_of(on_samples_.trace.calls, counts_values);
}

bool Runner::try_run(Runs& runs, const Ints& lengths, Probes::Changes changes) try {
    const Tensors inputs = probes_.inputs(lengths, changes);
    runs.push_back({lengths, inputs, trace_(inputs), {}});
    return true;
} catch (const std::exception& error) {
    const bool has_only_batch = std::ranges::all_of(probes_.dimensions(), &Probes::Dimension::is_batch);
    last_failure_ =
        fmt::format("the function fails on {}; if it needs the samples' size, {}. {}", probes_.describe(lengths),
                    has_only_batch ? "turn dynamic_batch off" : "drop the dynamic axis", error.what());
    return false;
}

bool Runner::needs_scattered_runs() const {
    return changes_.shuffles_integers || !std::ranges::all_of(probes_.dimensions(), &Probes::Dimension::is_batch);
}

Runs Runner::batches() {
    Runs runs;
    for (const Ints& lengths :
         probes_.dimensions().empty() ? std::vector<Ints>(1) : std::vector<Ints>{{2}, {3}, {4}}) {
        if (!try_run(runs, lengths, changes_)) fail(file_, "{}", last_failure_);
    }
    return runs;
}

/// Many models take only every n-th length, where n is a power of two or divides the sample's length.
std::int64_t Runner::find_step(std::size_t dimension) {
    const std::int64_t length = on_samples_.lengths[dimension];
    Ints lengths = on_samples_.lengths;
    Runs unused;
    for (std::int64_t step = 1; step <= length; ++step) {
        if (length % step != 0 && !std::has_single_bit(static_cast<std::uint64_t>(step))) continue;
        for (const std::int64_t moved : {length - step, length + step}) {
            lengths[dimension] = moved;
            if (moved > 0 && try_run(unused, lengths, changes_)) return step;
        }
    }
    fail(file_, "{}", last_failure_);
}

Runs Runner::scattered() {
    const std::vector<Probes::Dimension>& dimensions = probes_.dimensions();
    for (std::size_t i = 0; i < dimensions.size(); ++i)
        steps_.push_back(dimensions[i].is_batch() ? 1 : find_step(i));
    Runs runs;
    for (int attempt = 0; runs.size() < scattered_runs; ++attempt) {
        if (attempt == max_attempts) fail(file_, "{}", last_failure_);
        Ints lengths;
        for (std::size_t i = 0; i < dimensions.size(); ++i)
            lengths.push_back(dimensions[i].is_batch() ? 2 + attempt % 3
                                                       : length_near(dimensions[i].sample_length, steps_[i]));
        try_run(runs, lengths, changes_);
    }
    const Ints usual = std::ranges::min(runs, {}, [](const Run& run) { return run.inputs[0].numel(); }).lengths;
    for (std::size_t i = 0; i < dimensions.size(); ++i) {
        if (dimensions[i].is_batch()) continue;
        Ints lengths = usual;
        const std::int64_t length = dimensions[i].sample_length;
        lengths[i] = length + ceil_div((far_factor - 1) * length, steps_[i]) * steps_[i];
        try_run(runs, lengths, changes_);
    }
    return runs;
}

Runs Runner::consecutive() {
    const std::vector<Probes::Dimension>& dimensions = probes_.dimensions();
    Runs runs;
    for (std::int64_t k = 0; k < consecutive_reach; ++k) {
        for (const int direction : {1, -1}) {
            Ints lengths;
            for (std::size_t i = 0; i < dimensions.size(); ++i) {
                const std::int64_t move =
                    (1 + k % std::max<std::int64_t>(consecutive_reach / steps_[i], 8)) * steps_[i];
                lengths.push_back(dimensions[i].is_batch() ? 2 : dimensions[i].sample_length + direction * move);
            }
            const bool is_new = std::ranges::count(runs, lengths, &Run::lengths) == 0;
            if (!is_new || (std::ranges::all_of(lengths, [](std::int64_t length) { return length > 1; }) &&
                            try_run(runs, lengths, changes_)))
                break;
        }
    }
    return runs;
}

Runs Runner::edges() {
    Runs runs;
    if (!std::ranges::all_of(on_samples_.inputs, is_floating, &Tensor::dtype))
        try_run(runs, on_samples_.lengths, {changes_.keeps_whole_numbers, true});
    for (std::size_t i = 0; i < probes_.dimensions().size(); ++i) {
        Ints lengths = on_samples_.lengths;
        for (lengths[i] = 1; lengths[i] <= 2 && !probes_.dimensions()[i].is_batch(); ++lengths[i])
            try_run(runs, lengths, changes_);
    }
    // Where a pooling leaves nothing, ONNX's is an error.
    std::erase_if(runs, [](const Run& run) { return std::ranges::none_of(run.trace.results, &Tensor::numel); });
    return runs;
}

}  // namespace tilegrad::detail::onnx
