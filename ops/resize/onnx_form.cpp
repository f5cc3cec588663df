// Finds the ONNX Resize that equals a plan. Nothing is assumed: each candidate's taps are held against the plan's.
#include <algorithm>
#include <limits>
#include <optional>

#include "tilegrad/ops/resize/plan.hpp"

namespace tilegrad::detail {
namespace {

/// How a candidate states its lengths.
enum class Lengths { Scales, Sizes, KeptAspect };

struct Candidate {
    Lengths lengths;
    Coordinates coordinates;
    Rounding rounding;
};

using Rules = SmallVector<AxisRule, 3>;

double as_float(double value) { return static_cast<float>(value); }

/// The float32 next to the rule's scale that gives its length, in the arithmetic of any runtime.
std::optional<double> float_scale(const AxisRule& rule) {
    auto scale = static_cast<float>(rule.scale.value());
    const auto in = static_cast<double>(rule.in);
    if (floor_index(in * scale) < rule.out) scale = std::nextafter(scale, std::numeric_limits<float>::infinity());
    if (floor_index(in * scale) != rule.out || floor_index(as_float(in * scale)) != rule.out) return std::nullopt;
    return scale;
}

/// The rule by which ONNX reads `candidate` on the axis of `original`, if every runtime reads it alike.
std::optional<AxisRule> onnx_rule(const AxisRule& original, const Candidate& candidate) {
    AxisRule rule = original;
    rule.add_taps = add_onnx_taps;
    rule.mode = is_nearest(rule.mode) ? Interpolation::Nearest : rule.mode;
    rule.coordinates = candidate.coordinates;
    rule.rounding = candidate.rounding;
    if (candidate.lengths == Lengths::Scales) {
        const auto scale = float_scale(original);
        if (!scale) return std::nullopt;
        rule.scale = AxisScale::of(*scale);
        // Runtimes disagree on where the corner of a fractional length is.
        const bool fractional = *scale * static_cast<double>(rule.in) != static_cast<double>(rule.out);
        if (fractional && rule.coordinates == Coordinates::AlignCorners) return std::nullopt;
    } else if (candidate.lengths == Lengths::Sizes && rule.in > 0) {
        rule.scale = AxisScale::between(rule.in, rule.out);
    }
    if (rule.coordinates == Coordinates::TfCropAndResize && original.coordinates == Coordinates::AlignCorners) {
        // A crop that ends short of the corner says the same without doubt.
        const double unrounded = original.scale.value() * static_cast<double>(rule.in);
        if (rule.out == 1 && rule.in > 1) rule.roi_end = 0;
        if (rule.out > 1) rule.roi_end = static_cast<double>(rule.out - 1) / (unrounded - 1);
    }
    rule.roi_begin = as_float(rule.roi_begin);
    rule.roi_end = as_float(rule.roi_end);
    if (onnx_skips(rule)) rule.add_taps = add_same_position;
    return rule;
}

/// The largest difference between the weights that two outputs give any input.
double distance(const Taps& a, const Taps& b) {
    if (a.empty() != b.empty()) return 1;
    double largest = 0;
    for (auto left = a.begin(), right = b.begin(); left != a.end() || right != b.end();) {
        const bool in_left = right == b.end() || (left != a.end() && left->index <= right->index);
        const bool in_right = left == a.end() || (right != b.end() && right->index <= left->index);
        largest = std::max(largest, std::abs((in_left ? left++->weight : 0) - (in_right ? right++->weight : 0)));
    }
    return largest;
}

/// Whether a runtime that divides in float32, as onnxruntime does, also picks `index`.
bool floors_alike_in_float(const AxisRule& rule, std::int64_t position, std::int64_t index) {
    if (rule.add_taps != add_onnx_taps || rule.mode != Interpolation::Nearest ||
        rule.coordinates != Coordinates::Asymmetric || rule.rounding != Rounding::Floor) {
        return true;
    }
    const float scale = static_cast<float>(rule.scale.numerator) / static_cast<float>(rule.scale.denominator);
    return std::min(floor_index(static_cast<float>(position) / scale), rule.in - 1) == index;
}

bool same_taps(const AxisRule& original, const AxisRule& candidate) {
    // A few roundings of a float32 coordinate.
    const double tolerance = std::min(1e-6 + 4e-7 * static_cast<double>(original.in), 0.01);
    Taps ours;
    Taps theirs;
    for (std::int64_t position = 0; position < original.out; ++position) {
        find_taps(original, position, ours);
        find_taps(candidate, position, theirs);
        if (distance(ours, theirs) > tolerance) return false;
        if (original.add_taps != add_onnx_taps && !ours.empty() &&
            !floors_alike_in_float(candidate, position, ours[0].index)) {
            return false;
        }
    }
    return true;
}

/// Whether the rules share one ratio of lengths, as under an aspect-ratio policy.
bool keeps_aspect(const Rules& rules) {
    return !rules[0].scale.given &&
           std::ranges::all_of(rules, [&](const AxisRule& rule) { return rule.scale == rules[0].scale; });
}

std::optional<Rules> matching_rules(const Rules& originals, const Candidate& candidate) {
    Rules rules;
    for (const AxisRule& original : originals) {
        const auto rule = onnx_rule(original, candidate);
        if (!rule || !same_taps(original, *rule)) return std::nullopt;
        rules.push_back(*rule);
    }
    return rules;
}

/// The forms worth trying, the closest to the call first: that one is the likeliest to hold for other shapes too.
std::vector<Candidate> candidates_for(const Rules& rules) {
    const AxisRule& first = rules[0];
    std::vector<Lengths> lengths = {Lengths::Sizes, Lengths::Scales};
    if (first.scale.given) std::swap(lengths[0], lengths[1]);
    if (keeps_aspect(rules)) lengths.insert(lengths.begin() + 1, Lengths::KeptAspect);

    std::vector<Coordinates> coordinates = {first.coordinates};
    if (first.coordinates == Coordinates::TfHalfPixelForNn) coordinates.clear();  // gone since opset 13
    if (first.coordinates == Coordinates::AlignCorners) coordinates.push_back(Coordinates::TfCropAndResize);
    if (first.coordinates != Coordinates::TfCropAndResize) {
        coordinates.insert(coordinates.end(),
                           {Coordinates::HalfPixel, Coordinates::PytorchHalfPixel, Coordinates::Asymmetric});
    }
    std::vector<Rounding> roundings = {first.rounding};
    if (is_nearest(first.mode)) {
        roundings.insert(roundings.end(), {Rounding::PreferFloor, Rounding::PreferCeil, Rounding::Ceil});
    }

    std::vector<Candidate> candidates;
    for (const Coordinates coordinate_mode : coordinates) {
        for (const Rounding rounding : roundings) {
            for (const Lengths stated : lengths) candidates.push_back({stated, coordinate_mode, rounding});
        }
    }
    return candidates;
}

/// Sizes from which the policy "not_larger" finds the rules' common scale: rounded up, none asks for less.
Ints bounding_sizes(const Rules& rules) {
    Ints sizes;
    for (const AxisRule& rule : rules) {
        sizes.push_back(ceil_div(rule.in * static_cast<std::int64_t>(rule.scale.numerator),
                                 static_cast<std::int64_t>(rule.scale.denominator)));
    }
    return sizes;
}

template <class List, class Member>
List each(const Rules& rules, Member member) {
    List list;
    for (const AxisRule& rule : rules) list.push_back(std::invoke(member, rule));
    return list;
}

Attributes describe(const ResizePlan& plan, const Rules& rules, Lengths lengths) {
    const AxisRule& first = rules[0];
    Attributes attributes = {{"mode", std::string(to_string(first.mode))},
                             {"coordinate_transformation_mode", std::string(to_string(first.coordinates))},
                             {"axes", plan.axes}};
    if (lengths == Lengths::Scales) {
        attributes.push_back(
            {"scales", each<Reals>(rules, [](const AxisRule& rule) { return rule.scale.value(); })});
    } else if (lengths == Lengths::Sizes) {
        attributes.push_back({"sizes", each<Ints>(rules, &AxisRule::out)});
    } else {
        attributes.push_back({"sizes", bounding_sizes(rules)});
        attributes.push_back({"keep_aspect_ratio_policy", std::string(to_string(AspectRatio::NotLarger))});
    }
    if (first.mode == Interpolation::Nearest) {
        attributes.push_back({"nearest_mode", std::string(to_string(first.rounding))});
    }
    if (first.mode == Interpolation::Cubic) attributes.push_back({"cubic_coeff_a", first.cubic_a});
    if (first.antialias) attributes.push_back({"antialias", std::int64_t{1}});
    // Plain linear gives the same either way, and onnxruntime refuses the flag there.
    if (first.exclude_outside && (first.antialias || first.mode == Interpolation::Cubic)) {
        attributes.push_back({"exclude_outside", std::int64_t{1}});
    }
    if (first.coordinates == Coordinates::TfCropAndResize) {
        auto roi = each<Reals>(rules, &AxisRule::roi_begin);
        for (const AxisRule& rule : rules) roi.push_back(rule.roi_end);
        attributes.push_back({"roi", roi});
        attributes.push_back({"extrapolation_value", plan.extrapolation_value});
    }
    return attributes;
}

Attributes describe_without_form(const ResizePlan& plan, std::string reason) {
    const Interpolation mode = plan.rules[0].mode;
    Attributes attributes = {{"mode", std::string(to_string(mode))},
                             {"axes", plan.axes},
                             {"sizes", each<Ints>(plan.rules, &AxisRule::out)},
                             {"no_onnx_form", std::move(reason)}};
    if (!is_nearest(mode)) return attributes;
    Ints indices;
    Taps taps;
    for (const AxisRule& rule : plan.rules) {
        for (std::int64_t position = 0; position < rule.out; ++position) {
            find_taps(rule, position, taps);
            if (taps.empty()) return attributes;
            indices.push_back(taps[0].index);
        }
    }
    attributes.push_back({"gather_indices", indices});
    return attributes;
}

/// onnxruntime may copy an axis that keeps its length, whatever its scale or roi. So for each such axis that is no
/// copy, this lists the taps: the first of every output, then the second, up to the axis's count. An output without
/// taps has the index -1.
void describe_kept_lengths(const ResizePlan& plan, Attributes& attributes) {
    Ints axes;
    Ints counts;
    Ints indices;
    Reals weights;
    for (std::size_t i = 0; i < plan.rules.size(); ++i) {
        const AxisRule& rule = plan.rules[i];
        if (rule.in != rule.out || rule.add_taps == add_same_position) continue;
        std::vector<Taps> rows(static_cast<std::size_t>(rule.out));
        std::size_t count = 1;
        bool is_copy = true;
        for (std::int64_t position = 0; position < rule.out; ++position) {
            find_taps(rule, position, rows[position]);
            count = std::max(count, rows[position].size());
            is_copy = is_copy && distance(rows[position], {{position, 1}}) == 0;
        }
        if (is_copy) continue;
        for (Taps& taps : rows) {
            if (taps.empty()) taps.push_back({-1, 1});
            // Filled up with halves, since a weight of zero would turn an infinity into NaN.
            while (taps.size() < count) {
                taps.back().weight /= 2;
                taps.push_back(taps.back());
            }
        }
        axes.push_back(plan.axes[i]);
        counts.push_back(static_cast<std::int64_t>(count));
        for (std::size_t tap = 0; tap < count; ++tap) {
            for (const Taps& taps : rows) {
                indices.push_back(taps[tap].index);
                weights.push_back(taps[tap].weight);
            }
        }
    }
    if (axes.empty()) return;
    attributes.push_back({"tap_axes", axes});
    attributes.push_back({"tap_counts", counts});
    attributes.push_back({"tap_indices", indices});
    attributes.push_back({"tap_weights", weights});
}

Attributes attributes_for_these_lengths(const ResizePlan& plan) {
    const Interpolation mode = plan.rules[0].mode;
    if (mode == Interpolation::Lanczos || mode == Interpolation::Area) {
        return describe_without_form(plan, "ONNX's Resize has no mode " + std::string(to_string(mode)));
    }
    if (plan.dtype == DType::UInt8 && !is_nearest(mode) && !plan.bytes.rounding.to_even) {
        return describe_without_form(plan, "ONNX's Resize rounds uint8 in another way; resize a float32 tensor");
    }
    for (const Candidate& candidate : candidates_for(plan.rules)) {
        if (const auto rules = matching_rules(plan.rules, candidate)) {
            Attributes attributes = describe(plan, *rules, candidate.lengths);
            describe_kept_lengths(plan, attributes);
            return attributes;
        }
    }
    return describe_without_form(plan, "no coordinate mode of ONNX's Resize samples the same positions");
}

}  // namespace

Attributes onnx_attributes(const ResizePlan& plan) {
    Attributes attributes = attributes_for_these_lengths(plan);
    const auto follows = [&](auto* convention) {
        return std::ranges::count(plan.rules, convention, &AxisRule::add_taps) > 0;
    };
    attributes.push_back(
        {"convention", follows(add_onnx_taps) ? "onnx" : (follows(add_pytorch_taps) ? "pytorch" : "other")});
    attributes.push_back({"given_mode", std::string(to_string(plan.rules[0].mode))});
    if (plan.rules[0].scale.given)
        attributes.push_back(
            {"given_scales", each<Reals>(plan.rules, [](const AxisRule& rule) { return rule.scale.value(); })});
    return attributes;
}

}  // namespace tilegrad::detail
