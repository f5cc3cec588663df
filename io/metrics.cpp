#include "tilegrad/io/metrics.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <system_error>

#include "tilegrad/framework/warn.hpp"
#include "tilegrad/io/file.hpp"

namespace tilegrad {
namespace {

constexpr std::string_view csv_header = "step,name,value";

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
    detail::fail(path.string(), "cannot be written: {}", std::generic_category().message(errno));
}

/// `text` as one field that a spreadsheet shows as it is, and does not run as a formula.
std::string csv_field(std::string_view text) {
    std::string field = text.find_first_of("=+-@\t\r") == 0 ? "'" : "";
    for (const char c : text) field.append(c == '"' ? 2 : 1, c);
    return text.find_first_of(",\"\r\n") == std::string_view::npos ? field : '"' + field + '"';
}

/// A row of a CSV file.
struct Row {
    std::string_view text;  ///< Without its line end.
    std::vector<std::string> fields{""};
    bool has_line_end = false;
    bool has_open_quote = false;
};

/// Cuts the next row off `rest`. Its fields lose their quotes and spaces.
Row take_row(std::string_view& rest) {
    Row row;
    std::size_t end = 0;
    for (bool is_quoted_field = false; end < rest.size(); ++end) {
        const char c = rest[end];
        std::string& field = row.fields.back();
        if (c == '"' && (is_quoted_field || field.empty())) {
            is_quoted_field = true;
            row.has_open_quote = !row.has_open_quote;
        } else if (!row.has_open_quote && (c == '\r' || c == '\n')) {
            break;
        } else if (!row.has_open_quote && c == ',') {
            is_quoted_field = false;
            row.fields.emplace_back();
        } else if (c != ' ' && c != '\t') {
            field += c;
        }
    }
    row.text = rest.substr(0, end);
    row.has_line_end = end < rest.size();
    rest.remove_prefix(end + (rest.substr(end).starts_with("\r\n") ? 2 : row.has_line_end ? 1 : 0));
    return row;
}

/// A spreadsheet or pandas may have written the step as 3.0 or 1.00E+03.
std::optional<long double> step_of(const Row& row) {
    const std::string& text = row.fields[0];
    long double step = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), step);
    if (row.fields.size() < 3 || error != std::errc() || end != text.data() + text.size()) return std::nullopt;
    return step;
}

/// The rows of an earlier file that `options` keep.
std::string kept_rows(const std::filesystem::path& path, const MetricsOptions& options) {
    std::error_code unreachable;
    if (!std::filesystem::is_regular_file(path, unreachable)) return {};
    const detail::InputFile file(path);
    const std::string content =
        file.read_string(0, options.resume_after ? file.size() : std::min<std::uint64_t>(file.size(), 64), "rows");
    std::string_view rest = content;
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
    if (rest.empty()) return {};
    detail::require(
        take_row(rest).fields == std::vector<std::string>{"step", "name", "value"}, file.name(),
        "it does not start with the line {} in UTF-8, so it may hold something other than metrics, which "
        "would be lost; choose another path, or remove it",
        csv_header);
    std::string kept;
    if (!options.resume_after) return kept;
    for (bool has_warned = false; !rest.empty();) {
        const Row row = take_row(rest);
        if (std::ranges::all_of(row.fields, &std::string::empty)) continue;
        // A kill may have cut the last row short. What a checkpoint covers was written whole before it.
        const bool is_cut = row.has_open_quote
                                ? row.text.find_first_of("\r\n") == std::string_view::npos
                                : !row.has_line_end && (row.fields.size() < 3 || row.fields[2].empty());
        if (is_cut) break;
        const auto line = [&] { return 1 + std::count(content.data(), &row.text.front(), '\n'); };
        if (row.has_open_quote) {
            detail::fail(file.name(), "a quote in line {} is never closed; mend that line, or choose another path",
                         line());
        }
        const std::optional<long double> step = step_of(row);
        if (!step && !std::exchange(has_warned, true)) {
            detail::warn(file.name(),
                         "line {} is '{:.60}', and not a step, a name and a value. Such lines are kept whatever "
                         "resume_after says; mend or remove them",
                         line(), row.text);
        }
        if (!step || *step <= static_cast<long double>(*options.resume_after))
            kept.append(row.text).push_back('\n');
    }
    return kept;
}

void make_folder_of(const std::filesystem::path& path) {
    // If this fails, so does opening the file, with the better message.
    std::error_code ignored;
    std::filesystem::create_directories(path.parent_path(), ignored);
}

}  // namespace

void MetricsWriter::open_to_append(std::filesystem::path path) {
    path_ = std::move(path);
    make_folder_of(path_);
    file_.reset(std::fopen(path_.c_str(), "ab"));
    if (file_ == nullptr) fail_to_write(path_);
}

void MetricsWriter::append(std::string_view bytes) {
    detail::require(file_ != nullptr, "MetricsWriter", "it was moved from, and has no file");
    // A writer that resumed since has replaced the file, and nobody would see what went to the old one.
    if (struct stat status{}; ::fstat(::fileno(file_.get()), &status) == 0 && status.st_nlink == 0 &&
                              ::stat(path_.c_str(), &status) == 0) {
        open_to_append(path_);
    }
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0) {
        fail_to_write(path_);
    }
}

CsvWriter::CsvWriter(const std::filesystem::path& path, const MetricsOptions& options) {
    const std::string start = fmt::format("{}\n{}", csv_header, kept_rows(path, options));
    open_to_append(path);  // A file that is read-only must be refused before it is replaced.
    detail::AtomicFile file(path);
    file.write(start);
    file.commit();
    open_to_append(path);
}

std::string CsvWriter::encode(std::string_view name, double value, std::int64_t step) const {
    // A value that came from float32 gets that type's few digits: 0.1, not 0.10000000149011612.
    const auto narrow = static_cast<float>(value);
    return fmt::format("{},{},{}\n", step, csv_field(name),
                       narrow == value ? fmt::format("{}", narrow) : fmt::format("{}", value));
}

}  // namespace tilegrad
