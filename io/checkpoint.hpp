#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// A type that a `Checkpoint` can save: a module, optimizer, schedule or loader, or a class of your own with
/// `state_dict` and `load_state_dict`.
template <class T>
concept Stateful = requires(T& object, const NamedTensors& state) {
    { object.state_dict() } -> std::convertible_to<NamedTensors>;
    object.load_state_dict(state);
};

/// Saves and restores everything needed to resume a run, in one safetensors file: the objects registered with
/// `track`, and this thread's random state. The tracked objects must outlive the checkpoint.
class Checkpoint {
public:
    explicit Checkpoint(std::filesystem::path path) : path_(std::move(path)) {}

    /// Registers `object` to be saved and loaded under `name`, which must not contain a dot. Its keys in the file
    /// are "name.key".
    template <Stateful Object>
    Checkpoint& track(std::string name, Object& object) {
        return add({std::move(name), [&object] { return object.state_dict(); },
                    [&object](const NamedTensors& state) { object.load_state_dict(state); }});
    }
    /// Registers a plain variable, such as a counter, the best score so far or a history of losses.
    Checkpoint& track(std::string name, std::int64_t& number);
    Checkpoint& track(std::string name, int& number);
    Checkpoint& track(std::string name, double& number);
    Checkpoint& track(std::string name, std::vector<float>& numbers);

    /// Writes the file atomically: if the process is killed or the disk fills up, the previous file is intact.
    void save() const;
    /// Restores every tracked object and the random state, and ignores other parts of the file. If anything does
    /// not match, it throws an error that lists every mismatch, and leaves all objects unchanged.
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
