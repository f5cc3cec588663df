// Numbers that a run reports as it goes, such as its loss. Each is in the file when `add` returns.
#pragma once

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "tilegrad/framework/tensor.hpp"

namespace tilegrad {

/// How a writer treats what an earlier run left. By default it starts afresh.
struct MetricsOptions {
    /// The steps that a resumed run has done. Values up to this step are kept; later ones, which the stopped run
    /// wrote after its last checkpoint, are dropped.
    std::optional<std::int64_t> resume_after{};
};

/// Takes named numbers, step by step: what TensorBoardWriter and CsvWriter share.
class MetricsWriter {
public:
    MetricsWriter(MetricsWriter&&) = default;
    virtual ~MetricsWriter() = default;

    /// Records that `name` was `value` at `step`. Fails if the file cannot be written.
    void add(std::string_view name, double value, std::int64_t step) { append(encode(name, value, step)); }
    void add(std::string_view name, const Tensor& value, std::int64_t step) {
        add(name, value.item<double>(), step);
    }

    /// The file that is written.
    const std::filesystem::path& path() const { return path_; }

private:
    friend class TensorBoardWriter;
    friend class CsvWriter;

    struct CloseFile {
        void operator()(std::FILE* file) const { std::fclose(file); }
    };

    MetricsWriter() = default;
    void open_to_append(std::filesystem::path path);
    void append(std::string_view bytes);
    virtual std::string encode(std::string_view name, double value, std::int64_t step) const = 0;

    std::filesystem::path path_;
    std::unique_ptr<std::FILE, CloseFile> file_;
};

/// Writes a new event file in `folder`, for `tensorboard --logdir folder`. Values are stored as float32.
///
/// With `resume_after`, it takes the later steps out of the files that earlier TensorBoardWriters left there.
class TensorBoardWriter : public MetricsWriter {
public:
    explicit TensorBoardWriter(const std::filesystem::path& folder, const MetricsOptions& options = {});

private:
    std::string encode(std::string_view name, double value, std::int64_t step) const override;
};

/// Writes one row per value, under the header "step,name,value". It replaces only a file with that header.
class CsvWriter : public MetricsWriter {
public:
    explicit CsvWriter(const std::filesystem::path& path, const MetricsOptions& options = {});

private:
    std::string encode(std::string_view name, double value, std::int64_t step) const override;
};

}  // namespace tilegrad
