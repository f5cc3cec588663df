// Command lines. CLI11 is slow to compile, so it stays in one source file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>

namespace CLI {
class App;
}

namespace examples {

/// The options of a program. Each variable's value is its default, and is overwritten before the program's body.
class Flags {
public:
    explicit Flags(const std::string& description);
    ~Flags();

    /// An integer that is at least `least`.
    Flags& add(const std::string& name, std::int64_t& value, const std::string& help, std::int64_t least = 1);
    /// A number above 0.
    Flags& add(const std::string& name, double& value, const std::string& help);
    Flags& add(const std::string& name, std::string& value, const std::string& help);
    Flags& add(const std::string& name, std::filesystem::path& value, const std::string& help);
    /// A switch.
    Flags& add(const std::string& name, bool& value, const std::string& help);

    /// Reads the command line and calls `body`. Returns the exit status, after printing any error.
    int run(int argc, char** argv, const std::function<void()>& body);

private:
    std::unique_ptr<CLI::App> app_;
};

}  // namespace examples
