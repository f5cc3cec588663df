#include "tilegrad/io/checkpoint.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "tilegrad/framework/creation.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/random.hpp"
#include "tilegrad/io/safetensors.hpp"

namespace tilegrad {
namespace {

constexpr const char* version_key = "tilegrad_checkpoint";
constexpr const char* checkpoint_version = "1";
// These have no dot, so no part's key can equal them.
constexpr const char* random_key = "random_state";
constexpr const char* loaders_key = "loader_counts";  ///< Optional.

const Tensor& value_in(const NamedTensors& state, int rank) {
    const auto found = state.find("value");
    detail::require(state.size() == 1 && found != state.end() && found->second.rank() == rank, "Checkpoint",
                    "expected {}, but something else was saved under this name",
                    rank == 0 ? "one number" : "a list of numbers");
    return found->second;
}

NamedTensors integer_state(std::int64_t number) { return {{"value", from_vector({number}, {})}}; }

/// The variable may have had another type when it was saved.
template <class Integer>
Integer integer_in(const NamedTensors& state) {
    const Tensor& value = value_in(state, 0);
    const auto real = value.item<double>();
    const bool is_whole = !is_floating(value.dtype()) || (real == std::trunc(real) && std::abs(real) < 0x1p63);
    detail::require(is_whole && std::in_range<Integer>(value.item<std::int64_t>()), "Checkpoint",
                    "{} was saved under this name, but the variable is a {}-bit integer", real,
                    8 * sizeof(Integer));
    return static_cast<Integer>(value.item<std::int64_t>());
}

NamedTensors part_of(const NamedTensors& file, const std::string& name) {
    NamedTensors part;
    const std::string prefix = name + '.';
    for (auto entry = file.lower_bound(prefix); entry != file.end() && entry->first.starts_with(prefix); ++entry) {
        part.emplace(entry->first.substr(prefix.size()), entry->second);
    }
    return part;
}

NamedTensors cloned(NamedTensors state) {
    for (auto& [key, tensor] : state) tensor = tensor.detach().clone();
    return state;
}

void require_known_version(const std::filesystem::path& path) {
    const Metadata metadata = load_safetensors_metadata(path);
    const auto found = metadata.find(version_key);
    detail::require(found != metadata.end(), path.string(),
                    "holds tensors, but is not a checkpoint; load weights with "
                    "model.load_state_dict(load_safetensors(path))");
    detail::require(found->second == checkpoint_version, path.string(),
                    "is a checkpoint of format version {}, but this release of tilegrad reads version {}",
                    found->second, checkpoint_version);
}

Tensor pair_of(std::uint64_t first, std::uint64_t second) {
    return from_vector({static_cast<std::int64_t>(first), static_cast<std::int64_t>(second)}, {2});
}

RandomState random_state_in(const NamedTensors& file, const std::filesystem::path& path) {
    const auto read_pair = [&](const char* key, std::uint64_t& first, std::uint64_t& second) {
        const auto found = file.find(key);
        detail::require(
            found != file.end() && found->second.shape() == Shape{2} && found->second.dtype() == DType::Int64,
            path.string(), "the checkpoint lacks '{}', two int64 values", key);
        const auto words = found->second.to_vector<std::uint64_t>();
        first = words[0];
        second = words[1];
    };
    RandomState state = random_state();
    read_pair(random_key, state.seed, state.draws);
    if (file.contains(loaders_key)) read_pair(loaders_key, state.shuffled_loaders, state.other_loaders);
    return state;
}

}  // namespace

Checkpoint& Checkpoint::track(std::string name, std::int64_t& number) {
    return add({std::move(name), [&number] { return integer_state(number); },
                [&number](const NamedTensors& state) { number = integer_in<std::int64_t>(state); }});
}

Checkpoint& Checkpoint::track(std::string name, int& number) {
    return add({std::move(name), [&number] { return integer_state(number); },
                [&number](const NamedTensors& state) { number = integer_in<int>(state); }});
}

Checkpoint& Checkpoint::track(std::string name, double& number) {
    return add({std::move(name), [&number] { return NamedTensors{{"value", from_vector({number}, {})}}; },
                [&number](const NamedTensors& state) { number = value_in(state, 0).item<double>(); }});
}

Checkpoint& Checkpoint::track(std::string name, std::vector<float>& numbers) {
    return add({std::move(name),
                [&numbers] { return NamedTensors{{"value", from_vector(numbers, {std::ssize(numbers)})}}; },
                [&numbers](const NamedTensors& state) { numbers = value_in(state, 1).to_vector<float>(); }});
}

Checkpoint& Checkpoint::add(Part part) {
    detail::require(!part.name.empty() && part.name.find('.') == std::string::npos, "Checkpoint",
                    "got the name '{}', expected one that is not empty and has no dot", part.name);
    detail::require(std::ranges::count(parts_, part.name, &Part::name) == 0, "Checkpoint",
                    "the name '{}' is already tracked", part.name);
    parts_.push_back(std::move(part));
    return *this;
}

void Checkpoint::save() const {
    const RandomState random = random_state();
    NamedTensors file{{random_key, pair_of(random.seed, random.draws)},
                      {loaders_key, pair_of(random.shuffled_loaders, random.other_loaders)}};
    for (const Part& part : parts_) {
        for (const auto& [key, tensor] : part.get()) file.emplace(part.name + '.' + key, tensor);
    }
    save_safetensors(path_, file, {{version_key, checkpoint_version}});
}

void Checkpoint::load() const {
    require_known_version(path_);
    const NamedTensors file = load_safetensors(path_);
    const RandomState random = random_state_in(file, path_);

    // Only an object itself knows whether a state fits, so each is tried, and put back if any refuses.
    std::vector<std::pair<const Part*, NamedTensors>> changed;
    std::string faults;
    for (const Part& part : parts_) {
        NamedTensors earlier = cloned(part.get());
        const NamedTensors saved = part_of(file, part.name);
        if (saved.empty() && !earlier.empty()) {
            faults += fmt::format("\n{}: nothing was saved under this name", part.name);
            continue;
        }
        try {
            part.set(saved);
            changed.emplace_back(&part, std::move(earlier));
        } catch (const std::exception& error) {
            faults += fmt::format("\n{}: {}", part.name, error.what());
        }
    }
    if (faults.empty()) return set_random_state(random);
    for (const auto& [part, earlier] : changed) part->set(earlier);
    detail::fail(path_.string(), "the checkpoint does not fit this run, so nothing was loaded:{}", faults);
}

}  // namespace tilegrad
