#include "tilegrad/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <utility>

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {
namespace {

constexpr std::size_t longest_expression = 8192;
constexpr std::size_t most_steps_per_byte = 1000;
constexpr std::uint32_t most_backtracking_kibibytes = 16384;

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

/// The searches in one text. PCRE2's own limit on steps starts again at each position, so it cannot bound their
/// sum.
class Match {
public:
    explicit Match(std::string_view text) : text_(text) {
        if (data_ == nullptr || context_ == nullptr) throw std::bad_alloc();
        pcre2_set_callout(context_.get(), count_steps, this);
        pcre2_set_heap_limit(context_.get(), most_backtracking_kibibytes);
    }
    Match(const Match&) = delete;
    Match& operator=(const Match&) = delete;

    /// PCRE2's result: 0 or more if there is a match, and PCRE2_ERROR_CALLOUT once the steps are used up.
    int find(const pcre2_code* code, std::size_t from, std::uint32_t options) {
        return pcre2_match(code, units_of(text_), text_.size(), from, options, data_.get(), context_.get());
    }
    std::size_t begin() const { return pcre2_get_ovector_pointer(data_.get())[0]; }
    std::size_t end() const { return pcre2_get_ovector_pointer(data_.get())[1]; }
    std::size_t invalid_byte() const { return pcre2_get_startchar(data_.get()); }

private:
    /// PCRE2 calls this before each item of an expression. An item is a step, and so is each byte that was passed.
    static int count_steps(pcre2_callout_block* block, void* own) {
        Match& match = *static_cast<Match*>(own);
        const std::size_t earlier = std::exchange(match.position_, block->current_position);
        match.steps_ += 1 + std::max(earlier, match.position_) - earlier;
        return match.steps_ > most_steps_per_byte * (match.text_.size() + 1) ? PCRE2_ERROR_CALLOUT : 0;
    }

    template <class T>
    using Owned = std::unique_ptr<T, void (*)(T*)>;

    std::string_view text_;
    std::size_t position_ = 0;
    std::size_t steps_ = 0;
    Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
    Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr), pcre2_match_context_free};
};

}  // namespace

Pattern::Pattern(std::string subject, std::string_view expression, Kind kind) : subject_(std::move(subject)) {
    require(expression.size() <= longest_expression, subject_, "its pattern has {} bytes, and the limit is {}",
            expression.size(), longest_expression);
    const std::string text = kind == Kind::Literal ? std::string(expression) : with_unicode_spaces(expression);
    int error = 0;
    PCRE2_SIZE position = 0;
    std::uint32_t options =
        PCRE2_UTF | (kind == Kind::Literal ? PCRE2_LITERAL : PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C);
    if (kind == Kind::FromFile) options |= PCRE2_AUTO_CALLOUT;
    code_.reset(pcre2_compile(units_of(text), text.size(), options, &error, &position, nullptr), pcre2_code_free);
    require(code_ != nullptr, subject_, "its regular expression {:.200} cannot be compiled: {}", expression,
            message_of(error));
    pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view)>& visit) const {
    Match match(text);
    std::size_t done = 0;
    while (done < text.size()) {
        const int result = match.find(code_.get(), done, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY);
        if (result == PCRE2_ERROR_NOMATCH) return visit(text.substr(done));
        require(
            result != PCRE2_ERROR_CALLOUT, subject_,
            "its regular expression backtracks too much: it passed the limit of {} steps for each byte of the text",
            most_steps_per_byte);
        if (result < 0) fail(subject_, "its regular expression failed on the text: {}", message_of(result));
        require(done <= match.begin() && match.begin() < match.end(), subject_,
                "its regular expression moves the start of a match out of order, with \\K");
        if (match.begin() > done) visit(text.substr(done, match.begin() - done));
        done = match.end();
        visit(text.substr(match.begin(), done - match.begin()));
    }
}

void Pattern::require_utf8(std::string_view subject, std::string_view text) {
    static const Pattern anything("Tokenizer", "");
    Match match(text);
    const int result = match.find(anything.code_.get(), 0, 0);
    if (result < 0)
        fail(subject, "the text is not UTF-8 at byte {} ({}); convert it, as with iconv", match.invalid_byte(),
             message_of(result));
}

}  // namespace tilegrad::detail
