#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad {

/// The options in a model's config.json. It notes which have been asked for, so that any other can be refused.
///
/// A dot in a key reaches into an object, as in "pretrained_cfg.mean". An option that is null counts as absent. One
/// of the wrong type is an error, and so is an absent one without a fallback.
class ModelConfig {
public:
    /// Reads a file of up to 16 MB.
    explicit ModelConfig(const std::filesystem::path& path);
    ModelConfig(ModelConfig&& other) noexcept;
    ModelConfig& operator=(ModelConfig&& other) noexcept;
    ~ModelConfig();

    /// Whether the option is there.
    bool has(std::string_view key) const;
    /// A whole number from 0 to `most`.
    std::int64_t count(std::string_view key, std::optional<std::int64_t> fallback = {},
                       std::int64_t most = 1 << 24);
    /// Any number.
    double number(std::string_view key, std::optional<double> fallback = {});
    /// A list of numbers.
    Reals numbers(std::string_view key);
    /// True or false.
    bool flag(std::string_view key, std::optional<bool> fallback = {});
    /// A string, or a list of one.
    std::string text(std::string_view key, std::optional<std::string> fallback = {});
    /// The number of entries in a list or an object, or 0 if it is absent.
    std::int64_t length(std::string_view key);

    /// Refuses the option unless it is absent or one of `values`, which are JSON, as in "0" or "\"gelu\"".
    void expect(std::string_view key, std::initializer_list<std::string_view> values);
    /// Accepts these options, whatever their values.
    void ignore(std::initializer_list<std::string_view> keys);
    /// Fails with the name of the option and its value. `expected` says what would do.
    [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;
    /// Refuses the options at the top level that nothing has asked for.
    void refuse_unknown() const;

    /// Changes an option to `value`, which is JSON. "null" removes it.
    void set(std::string_view key, std::string_view value);
    /// Writes the file atomically.
    void save(const std::filesystem::path& path) const;

private:
    struct Options;

    std::unique_ptr<Options> options_;
};

}  // namespace tilegrad
