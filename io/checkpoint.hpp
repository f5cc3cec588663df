#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Whatever can be put into a checkpoint: modules, optimizers, schedules, loaders, and classes of your own.
template <class T>
concept Stateful = requires(T& object, const NamedTensors& state) {
    { object.state_dict() } -> std::convertible_to<NamedTensors>;
    object.load_state_dict(state);
};

/// All that a run needs to go on after a stop, in one safetensors file: the objects that it tracks, which must
/// outlive it, and this thread's random numbers.
class Checkpoint {
public:
    explicit Checkpoint(std::filesystem::path path) : path_(std::move(path)) {}

    /// Saves and loads `object` under `name`, which has no dot. Its keys in the file are "name.key".
    template <Stateful Object>
    Checkpoint& track(std::string name, Object& object) {
        return add({std::move(name), [&object] { return object.state_dict(); },
                    [&object](const NamedTensors& state) { object.load_state_dict(state); }});
    }
    /// The same for a counter, a best score so far or a history of losses.
    Checkpoint& track(std::string name, std::int64_t& number);
    Checkpoint& track(std::string name, double& number);
    Checkpoint& track(std::string name, std::vector<float>& numbers);

    /// Writes the file atomically: after a kill or a full disk, the one before is still whole.
    void save() const;
    /// Puts back every tracked object and the random numbers. Other parts of the file are passed over. If anything
    /// does not fit, it fails with all that is at fault, and leaves every object as it was.
    void load() const;

    /// Whether there is a file to load.
    bool exists() const { return std::filesystem::exists(path_); }
    /// The file that is saved and loaded.
    const std::filesystem::path& path() const { return path_; }

private:
    struct Part {
        std::string name;
        std::function<NamedTensors()> get;
        std::function<void(const NamedTensors&)> set;
    };

    Checkpoint& add(Part part);

    std::filesystem::path path_;
    std::vector<Part> parts_;
};

}  // namespace tilegrad
