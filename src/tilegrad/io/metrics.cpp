#include "tilegrad/io/metrics.hpp"

#include <cerrno>
#include <charconv>
#include <system_error>

#include "tilegrad/framework/fail.hpp"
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

/// Cuts the next row, with its line end, off `text`. Empty if a kill left that row unfinished.
std::string_view take_row(std::string_view& text) {
    bool quoted = false;
    for (std::size_t i = 0; i < text.size(); ++i) {
        if (text[i] == '"') quoted = !quoted;
        if (text[i] == '\n' && !quoted) return std::exchange(text, text.substr(i + 1)).substr(0, i + 1);
    }
    return {};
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
    const std::string_view header = take_row(rest);
    detail::require(header.substr(0, header.find_first_of("\r\n")) == csv_header, file.name(),
                    "holds something other than metrics, and would be lost; choose another path or remove it");
    std::string kept;
    if (!options.resume_after) return kept;
    for (std::string_view row = take_row(rest); !row.empty(); row = take_row(rest)) {
        std::int64_t step = 0;
        std::from_chars(row.data(), row.data() + row.size(), step);
        if (step <= *options.resume_after) kept += row;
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
    if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size() || std::fflush(file_.get()) != 0) {
        fail_to_write(path_);
    }
}

CsvWriter::CsvWriter(const std::filesystem::path& path, const MetricsOptions& options) {
    const std::string start = fmt::format("{}\n{}", csv_header, kept_rows(path, options));
    make_folder_of(path);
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
