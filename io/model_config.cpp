#include "tilegrad/io/model_config.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "tilegrad/framework/fail.hpp"
#include "tilegrad/io/json_file.hpp"

namespace tilegrad {

struct ModelConfig::Options {
    std::string file;
    nlohmann::json values;
    std::set<std::string, std::less<>> known;

    /// Null if the option is absent.
    const nlohmann::json* find(std::string_view key) const {
        const nlohmann::json* value = &values;
        // Some keys have a dot in their own names.
        for (std::size_t dot = 0; !value->contains(key) && (dot = key.find('.')) != std::string_view::npos;
             key.remove_prefix(dot + 1)) {
            const auto part = value->find(key.substr(0, dot));
            if (part == value->end()) return nullptr;
            value = &*part;
        }
        const auto found = value->find(key);
        return found == value->end() || found->is_null() ? nullptr : &*found;
    }

    const nlohmann::json* ask(std::string_view key) {
        known.emplace(key);
        known.emplace(key.substr(0, key.find('.')));
        return find(key);
    }

    static nlohmann::json parsed(std::string_view value) {
        nlohmann::json json = nlohmann::json::parse(value, nullptr, false);
        detail::require(!json.is_discarded(), "ModelConfig", "the value {} is not JSON; put a string in quotes",
                        value);
        return json;
    }
};

ModelConfig::ModelConfig(const std::filesystem::path& path) {
    constexpr std::uint64_t most_bytes = 16'000'000;
    const detail::InputFile file(path);
    options_ = std::make_unique<Options>(Options{file.name(), detail::read_json(file, "the config", most_bytes)});
    detail::require(options_->values.is_object(), file.name(), "the config is a JSON {}; expected an object",
                    options_->values.type_name());
}

ModelConfig::ModelConfig(ModelConfig&& other) noexcept = default;
ModelConfig& ModelConfig::operator=(ModelConfig&& other) noexcept = default;
ModelConfig::~ModelConfig() = default;

bool ModelConfig::has(std::string_view key) const { return options_->find(key) != nullptr; }

std::int64_t ModelConfig::count(std::string_view key, std::optional<std::int64_t> fallback, std::int64_t most) {
    const nlohmann::json* value = options_->ask(key);
    if (value == nullptr && fallback) return *fallback;
    if (value == nullptr || !value->is_number_unsigned() || std::cmp_greater(value->get<std::uint64_t>(), most))
        refuse(key, fmt::format("a whole number from 0 to {}", most));
    return value->get<std::int64_t>();
}

double ModelConfig::number(std::string_view key, std::optional<double> fallback) {
    const nlohmann::json* value = options_->ask(key);
    if (value == nullptr && fallback) return *fallback;
    if (value == nullptr || !value->is_number()) refuse(key, "a number");
    return value->get<double>();
}

Reals ModelConfig::numbers(std::string_view key) {
    const nlohmann::json* value = options_->ask(key);
    if (value == nullptr || !value->is_array() ||
        !std::all_of(value->begin(), value->end(), std::mem_fn(&nlohmann::json::is_number)))
        refuse(key, "a list of numbers");
    return value->get<std::vector<double>>();
}

bool ModelConfig::flag(std::string_view key, std::optional<bool> fallback) {
    const nlohmann::json* value = options_->ask(key);
    if (value == nullptr && fallback) return *fallback;
    if (value == nullptr || !value->is_boolean()) refuse(key, "true or false");
    return value->get<bool>();
}

std::string ModelConfig::text(std::string_view key, std::optional<std::string> fallback) {
    const nlohmann::json* value = options_->ask(key);
    if (value == nullptr && fallback) return std::move(*fallback);
    if (value != nullptr && value->is_array() && value->size() == 1) value = &value->front();
    if (value == nullptr || !value->is_string()) refuse(key, "a string");
    return value->get<std::string>();
}

std::int64_t ModelConfig::length(std::string_view key) {
    const nlohmann::json* value = options_->ask(key);
    if (value != nullptr && !value->is_structured()) refuse(key, "a list or an object");
    return value == nullptr ? 0 : static_cast<std::int64_t>(value->size());
}

void ModelConfig::expect(std::string_view key, std::initializer_list<std::string_view> values) {
    const nlohmann::json* value = options_->ask(key);
    if (value != nullptr &&
        std::ranges::none_of(values, [&](std::string_view own) { return Options::parsed(own) == *value; }))
        refuse(key, values.size() == 0 ? "null" : fmt::to_string(fmt::join(values.begin(), values.end(), " or ")));
}

void ModelConfig::ignore(std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) options_->known.emplace(key);
}

void ModelConfig::refuse(std::string_view key, std::string_view expected) const {
    const nlohmann::json* value = options_->find(key);
    detail::fail(options_->file, "the option '{}' is {:.200}; expected {}", key,
                 value == nullptr ? "missing" : value->dump(-1, ' ', true), expected);
}

void ModelConfig::refuse_unknown() const {
    std::vector<std::string> unknown;
    for (const auto& [key, value] : options_->values.items()) {
        if (!value.is_null() && !options_->known.contains(key)) unknown.push_back(key);
    }
    detail::require(unknown.empty(), options_->file,
                    "it has unknown options, which may change what the model computes: {:.500}. List those that do "
                    "not in `ignored_options`",
                    fmt::to_string(fmt::join(unknown, ", ")));
}

void ModelConfig::set(std::string_view key, std::string_view value) {
    options_->known.emplace(key);
    nlohmann::json* object = &options_->values;
    for (std::size_t dot = 0; (dot = key.find('.')) != std::string_view::npos; key.remove_prefix(dot + 1)) {
        object = &(*object)[std::string(key.substr(0, dot))];
        if (!object->is_object()) *object = nlohmann::json::object();
    }
    const auto& written = (*object)[std::string(key)] = Options::parsed(value);
    if (written.is_null()) object->erase(std::string(key));
}

void ModelConfig::save(const std::filesystem::path& path) const {
    detail::AtomicFile file(path);
    file.write(options_->values.dump(2) + '\n');
    file.commit();
}

}  // namespace tilegrad
