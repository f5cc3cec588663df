// What a resumed run keeps of the metrics before it.
#include "io/events.hpp"
#include "io/ordinary_user.hpp"
#include "support/warnings.hpp"
#include "tilegrad/io/metrics.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;
namespace fs = std::filesystem;

namespace {

const std::string header = "step,name,value\n";

/// A CSV file of `text`, once a run has resumed after step 2 and added a row.
std::string resumed(const std::string& text) {
    const TemporaryFolder folder;
    CsvWriter(write_bytes(folder / "metrics.csv", text), {.resume_after = 2}).add("new", 8, 3);
    return read_bytes(folder / "metrics.csv");
}

}  // namespace

TEST_CASE("a CSV file keeps its last row without a line end, unless a kill cut it short") {
    CHECK(resumed(header + "1,loss,4\n2,loss,5") == header + "1,loss,4\n2,loss,5\n3,new,8\n");
    CHECK(resumed(header + "2,\"a,b\",5") == header + "2,\"a,b\",5\n3,new,8\n");
    CHECK(resumed("step,name,value") == header + "3,new,8\n");
    for (const char* cut : {"1", "10,lo", "10,loss,", "10,\"a,b", "10,loss,0.2"})
        CHECK(resumed(header + "1,loss,4\n" + cut) == header + "1,loss,4\n3,new,8\n");
}

TEST_CASE("a CSV file resumes after a spreadsheet or an editor has saved it") {
    const std::string expected = header + "1,loss,4\n3,new,8\n";
    CHECK(resumed("\xEF\xBB\xBFstep,name,value\r\n1,loss,4\r\n3,loss,5\r\n") == expected);
    CHECK(resumed("step,name,value\r1,loss,4\r3,loss,5") == expected);
    CHECK(resumed("step, name, value\n\n1,loss,4\n,,\n 3, loss, 5\n\n") == expected);
    CHECK(resumed("\"step\",\"name\",\"value\"\n1,loss,4\n\"3\",\"loss\",\"5\"\n") == expected);
    CHECK(resumed(header + "1,loss,4\n3.0,loss,5\n1.00E+03,loss,6\n") == expected);
    CHECK(resumed(header + "1,5\" disks,4\n2,loss,5\n") == header + "1,5\" disks,4\n2,loss,5\n3,new,8\n");
}

TEST_CASE("rows that cannot be read are never dropped in silence") {
    std::string text;
    CHECK_WARNS(text = resumed(header + "1,loss,4\n# lower rate\ntotal,loss,9\n"), "metrics.csv", "line 3",
                "# lower");
    CHECK(text == header + "1,loss,4\n# lower rate\ntotal,loss,9\n3,new,8\n");
    CHECK_FAILS(resumed(header + "1,\"loss,4\n2,loss,5\n"), "metrics.csv", "line 2", "never closed");
    CHECK_FAILS(resumed(header + "1,\"loss,4\n2,loss,5"), "metrics.csv", "line 2", "never closed");
    CHECK_FAILS(resumed("step;name;value\n1;loss;0,5\n"), "step,name,value", "would be lost");
}

TEST_CASE("a read-only CSV file is refused whole") {
    const TemporaryFolder folder;
    const OrdinaryUser user(folder);
    const fs::path path = write_bytes(folder / "metrics.csv", header + "1,loss,4\n");
    fs::permissions(path, fs::perms::owner_read);
    CHECK_FAILS(CsvWriter(path), "metrics.csv", "cannot be written");
    CHECK(read_bytes(path) == header + "1,loss,4\n");
}

TEST_CASE("TensorBoard shows nothing past the step that a run resumed after") {
    const TemporaryFolder folder;
    fs::path first;
    {
        TensorBoardWriter stopped(folder.path());
        for (int step = 1; step <= 6; ++step) stopped.add("loss", step, step);
        stopped.add("by epoch", 9, 1);
        stopped.add("late", 9, 300);
        first = stopped.path();
    }
    std::ofstream(first, std::ios::app) << "\x1b";  // The start of a record, cut off by a kill.
    TensorBoardWriter second(folder.path(), {.resume_after = 2});
    using Curves = std::map<std::string, Curve>;
    CHECK(curves_in(folder.path()) == Curves{{"loss", {{1, 1}, {2, 2}}}, {"by epoch", {{1, 9}}}});

    second.add("loss", -3, 3);
    second.add("loss", -4, 4);
    const TensorBoardWriter third(folder.path(), {.resume_after = 3});
    CHECK(curves_in(folder.path()).at("loss") == Curve{{1, 1}, {2, 2}, {3, -3}});
    second.add("loss", 7, 4);  // Its file has been replaced.
    CHECK(curves_in(folder.path()).at("loss") == Curve{{1, 1}, {2, 2}, {3, -3}, {4, 7}});
}

TEST_CASE("event files stay as they are unless they are ours and a run resumes") {
    const TemporaryFolder folder;
    TensorBoardWriter first(folder.path());
    first.add("loss", 1, 5);
    const std::string bytes = read_bytes(first.path());
    const fs::path foreign = write_bytes(folder / "events.out.tfevents.1700000000.host.12.0", bytes);
    const TensorBoardWriter afresh(folder.path());
    CHECK(read_bytes(first.path()) == bytes);
    const TensorBoardWriter resuming(folder.path(), {.resume_after = 2});
    CHECK(read_bytes(first.path()) != bytes);
    CHECK(read_bytes(foreign) == bytes);
}
