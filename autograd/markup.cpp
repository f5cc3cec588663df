#include "tilegrad/autograd/markup.hpp"

#include <cerrno>
#include <fstream>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

std::string markup_escaped(std::string_view text) {
    std::string result;
    for (const char letter : text) {
        switch (letter) {
            case '&': result += "&amp;"; break;
            case '<': result += "&lt;"; break;
            case '>': result += "&gt;"; break;
            case '"': result += "&quot;"; break;
            case '\'': result += "&#39;"; break;
            // XML has no way to write most control characters.
            default: result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
        }
    }
    return result;
}

void write_report(std::string_view subject, const std::filesystem::path& path, std::string_view text) {
    std::ofstream file(path, std::ios::binary);
    file << text;
    file.close();
    require(!file.fail(), subject, "cannot write '{}': {}", path.string(), std::generic_category().message(errno));
}

}  // namespace tilegrad::detail
