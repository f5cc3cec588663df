#include "common/flags.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>

namespace examples {
namespace {

/// Accepts the numbers from `least` to a size at which products of two still fit.
CLI::Validator at_least(double least, const std::string& expected) {
    const auto check = [=](const std::string& text) {
        double value = 0;
        const bool fits = CLI::detail::lexical_cast(text, value) && value >= least && value <= 2147483647;
        return fits ? std::string() : "got " + text + ", expected " + expected + " and below 2^31";
    };
    return {check, ""};
}

}  // namespace

Flags::Flags(const std::string& description) : app_(std::make_unique<CLI::App>(description)) {
    app_->option_defaults()->always_capture_default();
}

Flags::~Flags() = default;

Flags& Flags::add(const std::string& name, std::int64_t& value, const std::string& help, std::int64_t least) {
    app_->add_option(name, value, help)
        ->check(at_least(least, "an integer of " + std::to_string(least) + " or more"));
    return *this;
}

Flags& Flags::add(const std::string& name, double& value, const std::string& help) {
    app_->add_option(name, value, help)->check(at_least(1e-300, "a number above 0"));
    return *this;
}

Flags& Flags::add(const std::string& name, std::string& value, const std::string& help) {
    app_->add_option(name, value, help);
    return *this;
}

Flags& Flags::add(const std::string& name, std::filesystem::path& value, const std::string& help) {
    const auto set = [&value](const std::string& text) { value = text; };
    app_->add_option_function<std::string>(name, set, help)->type_name("PATH")->default_str(value.string());
    return *this;
}

Flags& Flags::add(const std::string& name, bool& value, const std::string& help) {
    app_->add_flag(name, value, help);
    return *this;
}

int Flags::run(int argc, char** argv, const std::function<void()>& body) {
    try {
        app_->parse(argc, argv);
        body();
        return 0;
    } catch (const CLI::ParseError& error) {
        return app_->exit(error);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "error: %s\n", error.what());
        return 1;
    }
}

}  // namespace examples
