// What a resumed run reads of its earlier metrics. An input is both a CSV file and an event file.
#include "fuzz/harness.hpp"
#include "tilegrad/io/metrics.hpp"

namespace tilegrad::fuzzing {
namespace fs = std::filesystem;

void try_input(std::string_view bytes) {
    const MetricsOptions options{.resume_after = 2};
    const fs::path csv = scratch_file(bytes);
    if (reads(csv, [&] { CsvWriter(csv, options); })) {
        const std::string kept = contents(csv);
        if (!reads(csv, [&] { CsvWriter(csv, options); }) || contents(csv) != kept)
            report_finding("resuming again changes the CSV file");
    } else if (contents(csv) != bytes) {
        report_finding("a CSV file that was refused has changed");
    }

    const fs::path events = scratch_file(bytes, "events.out.tfevents.1.000000.1.0");
    reads(events, [&] { fs::remove(TensorBoardWriter(events.parent_path(), options).path()); });
}

std::vector<std::string> seeds() {
    std::vector<std::string> all = test_files("release/files/events", {".0"});
    all.push_back(test_files("release/files", {".csv"}).at(0));
    all.emplace_back("step,name,value\r\n\"1\",\"a\nb\",2\r\n\r\n1e1,c,3");
    return all;
}

}  // namespace tilegrad::fuzzing
