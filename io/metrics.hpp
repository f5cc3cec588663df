// Logging scalars, such as the loss, during a run. Each value has been written to the file when `add` returns.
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

/// Options for the metrics writers. By default, a writer does not continue an earlier run's values.
struct MetricsOptions {
    /// The step that a resumed run continues from. Logged values up to this step are kept. Later ones, which the
    /// interrupted run wrote after its last checkpoint, are dropped.
    std::optional<std::int64_t> resume_after{};
};

/// The base class of `TensorBoardWriter` and `CsvWriter`.
class MetricsWriter {
public:
    MetricsWriter(MetricsWriter&&) = default;
    virtual ~MetricsWriter() = default;

    /// Logs `value` under `name` at `step`, like `add_scalar` of PyTorch's `SummaryWriter`. Throws if the file
    /// cannot be written.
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
/// With `resume_after`, it also removes the later steps from the files that earlier TensorBoardWriters wrote there.
class TensorBoardWriter : public MetricsWriter {
public:
    explicit TensorBoardWriter(const std::filesystem::path& folder, const MetricsOptions& options = {});

private:
    std::string encode(std::string_view name, double value, std::int64_t step) const override;
};

/// Writes a CSV file with the header "step,name,value" and one row per value. It refuses to overwrite an existing
/// file that lacks this header.
class CsvWriter : public MetricsWriter {
public:
    explicit CsvWriter(const std::filesystem::path& path, const MetricsOptions& options = {});

private:
    std::string encode(std::string_view name, double value, std::int64_t step) const override;
};

}  // namespace tilegrad
