// Metrics that release 79ab640 wrote: see files/make_model_and_metrics.cpp.
#include "io/events.hpp"
#include "tilegrad/io/metrics.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

TEST_CASE("the release's CSV file resumes") {
    const TemporaryFolder folder;
    const std::string released = read_bytes(TILEGRAD_TESTS_FOLDER "/release/files/metrics.csv");
    const fs::path path = write_bytes(folder / "metrics.csv", released);
    CsvWriter(path, {.resume_after = 6}).add("loss", 0.125, 7);
    CHECK(read_bytes(path) == released + "7,loss,0.125\n");
    CsvWriter(path, {.resume_after = 2}).add("loss", 0.25, 3);
    CHECK(read_bytes(path) == "step,name,value\n1,loss,1\n2,loss,0.5\n2,\"test, \"\"top 1\"\"\",20\n3,loss,0.25\n");
}

TEST_CASE("the release's event file resumes") {
    const TemporaryFolder folder;
    fs::copy(TILEGRAD_TESTS_FOLDER "/release/files/events", folder.path());
    const std::string test = "test, \"top 1\"";
    TensorBoardWriter(folder.path(), {.resume_after = 6}).add("loss", 0.125, 7);
    CHECK(curves_in(folder.path()).at("loss").size() == 7);
    CHECK(curves_in(folder.path()).at(test) == Curve{{2, 20}, {4, 40}, {6, 60}});
    TensorBoardWriter(folder.path(), {.resume_after = 2}).add("loss", 0.25, 3);
    CHECK(curves_in(folder.path()).at("loss") == Curve{{1, 1}, {2, 0.5}, {3, 0.25}});
    CHECK(curves_in(folder.path()).at(test) == Curve{{2, 20}});
}
