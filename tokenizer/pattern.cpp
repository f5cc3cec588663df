#include "tilegrad/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

std::string message_of(int error) {
    PCRE2_UCHAR text[256] = {};
    pcre2_get_error_message(error, text, sizeof text);
    return reinterpret_cast<const char*>(text);
}

PCRE2_SPTR units_of(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()); }

/// Published expressions were written for Oniguruma, whose \s is Unicode's White_Space. PCRE2's has U+180E too.
std::string with_unicode_spaces(std::string_view expression) {
    std::string result;
    for (std::size_t i = 0; i < expression.size(); ++i) {
        const std::string_view part = expression.substr(i, expression[i] == '\\' ? 2 : 1);
        result += part == R"(\s)" ? R"(\p{White_Space})" : part == R"(\S)" ? R"(\P{White_Space})" : part;
        i += part.size() - 1;
    }
    return result;
}

class Match {
public:
    Match() : data_(pcre2_match_data_create(1, nullptr), pcre2_match_data_free) {
        if (data_ == nullptr) throw std::bad_alloc();
    }

    /// PCRE2's result: 0 or more if there is a match.
    int find(const pcre2_code* code, std::string_view text, std::size_t from, std::uint32_t options) {
        return pcre2_match(code, units_of(text), text.size(), from, options, data_.get(), nullptr);
    }
    std::size_t begin() const { return pcre2_get_ovector_pointer(data_.get())[0]; }
    std::size_t end() const { return pcre2_get_ovector_pointer(data_.get())[1]; }
    std::size_t invalid_byte() const { return pcre2_get_startchar(data_.get()); }

private:
    std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> data_;
};

}  // namespace

Pattern::Pattern(std::string subject, std::string_view expression, bool is_literal) : subject_(std::move(subject)) {
    const std::string text = is_literal ? std::string(expression) : with_unicode_spaces(expression);
    int error = 0;
    PCRE2_SIZE position = 0;
    const std::uint32_t options =
        is_literal ? PCRE2_UTF | PCRE2_LITERAL : PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C;
    code_.reset(pcre2_compile(units_of(text), text.size(), options, &error, &position, nullptr), pcre2_code_free);
    require(code_ != nullptr, subject_, "its regular expression {:.200} cannot be compiled: {}", expression,
            message_of(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
    Match match;
    std::size_t done = 0;
    while (done < text.size()) {
        const int result = match.find(code_.get(), text, done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY);
        if (result == PCRE2_ERROR_NOMATCH) return visit(text.substr(done));
        require(result >= 0, subject_, "its regular expression failed on the text: {}", message_of(result));
        if (match.begin() > done) visit(text.substr(done, match.begin() - done));
        done = match.end();
        visit(text.substr(match.begin(), done - match.begin()));
    }
}

void Pattern::require_utf8(std::string_view subject, std::string_view text) {
    static const Pattern anything("Tokenizer", "");
    Match match;
    const int result = match.find(anything.code_.get(), text, 0, 0);
    if (result < 0)
        fail(subject, "the text is not UTF-8 at byte {} ({}); convert it, as with iconv", match.invalid_byte(),
             message_of(result));
}

}  // namespace tilegrad::detail
