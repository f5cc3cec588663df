#include "common/text_file.hpp"

#include <algorithm>
#include <fstream>
#include <sstream>
#include <tilegrad/framework/error.hpp>

namespace examples {

std::string read_text(const std::filesystem::path& path) {
    const std::ifstream file(path, std::ios::binary);
    if (!file || std::filesystem::is_directory(path))
        throw tilegrad::Error(path.string() + " is not a file that can be read");
    std::ostringstream content;
    content << file.rdbuf();
    std::string text = content.str();
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
        throw tilegrad::Error(path.string() +
                              " is UTF-16; save it as UTF-8, or convert it with iconv -f UTF-16 -t UTF-8");
    }
    if (text.find('\0') != std::string::npos)
        throw tilegrad::Error(path.string() + " has zero bytes, so it is UTF-16 or not text; save it as UTF-8");
    if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
    if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
    std::erase(text, '\r');
    return text;
}

}  // namespace examples
