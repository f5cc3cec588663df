#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tilegrad/framework/shape.hpp"

namespace tilegrad {

/// The options in a model's config.json. It tracks which options have been read, so that `refuse_unknown` can
/// reject the rest.
///
/// A dot in a key selects a nested value, as in "pretrained_cfg.mean". A null value counts as missing. The getters
/// throw if a value has the wrong type, or is missing and has no `fallback`.
class ModelConfig {
public:
    /// Reads a file of up to 16 MB.
    explicit ModelConfig(const std::filesystem::path& path);
    ModelConfig(ModelConfig&& other) noexcept;
    ModelConfig& operator=(ModelConfig&& other) noexcept;
    ~ModelConfig();

    /// Whether the option is present.
    bool has(std::string_view key) const;
    /// Reads an integer from 0 to `most`.
    std::int64_t count(std::string_view key, std::optional<std::int64_t> fallback = {},
                       std::int64_t most = 1 << 24);
    /// Reads a number.
    double number(std::string_view key, std::optional<double> fallback = {});
    /// Reads a list of numbers.
    Reals numbers(std::string_view key);
    /// Reads a boolean.
    bool flag(std::string_view key, std::optional<bool> fallback = {});
    /// Reads a string, or a list that holds one string.
    std::string text(std::string_view key, std::optional<std::string> fallback = {});
    /// The number of entries in a list or an object, or 0 if it is missing.
    std::int64_t length(std::string_view key);

    /// Throws unless the option is missing or equals one of `values`, each of which is JSON text.
    void expect(std::string_view key, std::initializer_list<std::string_view> values);
    /// Marks these options as known, whatever their values.
    void ignore(std::initializer_list<std::string_view> keys);
    /// Throws an error that names the option and its value. `expected` describes the values that are accepted.
    [[noreturn]] void refuse(std::string_view key, std::string_view expected) const;
    /// Throws if a top-level option has been neither read nor ignored.
    void refuse_unknown() const;

    /// Sets an option to `value`, which is JSON text. "null" removes it.
    void set(std::string_view key, std::string_view value);
    /// Writes the file atomically.
    void save(const std::filesystem::path& path) const;

private:
    struct Options;

    std::unique_ptr<Options> options_;
};

}  // namespace tilegrad
