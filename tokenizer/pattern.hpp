// Regular expressions over UTF-8, and the only place that calls PCRE2.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace tilegrad::detail {

class Pattern {
public:
    enum class Kind {
        BuiltIn,   ///< One of ours, which is known to take linear time.
        FromFile,  ///< Its steps are counted, and limited in proportion to the text.
        Literal,   ///< No character is special.
    };

    /// Errors name `subject`.
    Pattern(std::string subject, std::string_view expression, Kind kind = Kind::BuiltIn);

    /// Calls `visit` with each match and each stretch between matches, in order. `text` is valid UTF-8.
    void split(std::string_view text, const std::function<void(std::string_view)>& visit) const;

    /// Fails in the name of `subject`, with the position, unless `text` is valid UTF-8.
    static void require_utf8(std::string_view subject, std::string_view text);

private:
    std::string subject_;
    std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace tilegrad::detail
