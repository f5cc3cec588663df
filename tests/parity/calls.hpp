// How a file in calls/ maps the op names and JSON options of a parity suite to our calls.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <string>
#include <utility>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// Lets JSON lists be read as Ints and Reals. A lone number is a list of one, and null an empty one.
template <class T>
void from_json(const nlohmann::json& json, SmallVector<T>& values) {
    values.clear();
    for (const nlohmann::json& value : json) values.push_back(value.get<T>());
}

}  // namespace tilegrad

namespace tilegrad::parity {

using Json = nlohmann::json;

/// What a call returns: one tensor or several.
struct Outputs {
    Outputs(Tensor one) : tensors{std::move(one)} {}
    Outputs(Tensors several) : tensors(std::move(several)) {}

    Tensors tensors;
};

using Call = std::function<Outputs(const Tensors& x, const Json& options)>;

/// Every call, by its name in cases.
std::map<std::string, Call>& calls();

/// Adds a family's calls when the program starts. No two may have one name.
struct Calls {
    Calls(std::initializer_list<std::pair<const std::string, Call>> family);
};

/// The option `key`, or `fallback` if it is missing or null.
template <class T>
T option(const Json& options, const char* key, T fallback = {}) {
    return options.contains(key) && !options[key].is_null() ? options[key].get<T>() : std::move(fallback);
}

/// The value that the option `key` names, or the first one if it is missing.
template <class T>
T choice(const Json& options, const char* key, std::initializer_list<std::pair<std::string, T>> values) {
    const std::string name = option(options, key, values.begin()->first);
    for (const auto& value : values) {
        if (value.first == name) return value.second;
    }
    throw std::invalid_argument("the option " + std::string(key) + " has no value " + name);
}

}  // namespace tilegrad::parity
