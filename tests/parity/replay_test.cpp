#include "parity/cases.hpp"
#include "support/testing.hpp"

using namespace tilegrad;
using namespace tilegrad::testing;

TEST_CASE("the peers' committed answers are still ours") {
    std::size_t replayed = 0;
    for (const auto& file : std::filesystem::directory_iterator(TILEGRAD_TESTS_FOLDER "/parity/samples")) {
        if (file.path().extension() != ".safetensors") continue;
        for (const parity::Case& question : parity::read_cases(file.path())) {
            INFO(file.path().filename().string() << ": " << question.record.dump());
            CHECK(Verdict{parity::answer(question).difference});
            ++replayed;
        }
    }
    CHECK(replayed > 0);
}

TEST_CASE("a case differs when a value, dtype, gradient or refusal does") {
    parity::Case question;
    question.record = parity::Json::parse(R"({"op": "basics.arithmetic", "options": {"operator": "*"},
        "refused": false, "channels_last": false, "rtol": 1e-5, "atol": 0})");
    question.inputs = {floats({2}, {1}), floats({3}, {1})};
    question.outputs = {floats({6}, {1})};
    question.dy = floats({10}, {1});
    question.grads = {floats({30}, {1}), Tensor()};
    REQUIRE(parity::answer(question).difference.empty());

    SECTION("value") { question.outputs[0] = floats({6.001F}, {1}); }
    SECTION("dtype") { question.outputs[0] = question.outputs[0].to(DType::Float64); }
    SECTION("gradient") { question.grads[0] = floats({20}, {1}); }
    SECTION("refusal") { question.record["refused"] = true; }
    CHECK_FALSE(parity::answer(question).difference.empty());
}
