// Uses each optional component that the package has, so that it must link and load.
#include <tilegrad/tilegrad.hpp>
#ifdef WITH_MPI
#include <tilegrad/mpi.hpp>
#endif
#ifdef WITH_ONNX
#include <tilegrad/onnx.hpp>
#endif
#ifdef WITH_TOKENIZER
#include <fstream>
#include <tilegrad/tokenizer.hpp>
#endif

namespace tg = tilegrad;

int main() {
#ifdef WITH_MPI
    if (tg::mpi::Replicas().average(3) != 3) return 1;
#endif
#ifdef WITH_TOKENIZER
    std::ofstream("tokenizer.json") << R"({"model": {"vocab": {"a": 0, "aa": 1}, "merges": ["a a"]},
                                           "pre_tokenizer": {"type": "ByteLevel"}})";
    if (tg::Tokenizer("tokenizer.json").encode("aaa") != std::vector<std::int64_t>{1, 0}) return 1;
#endif
#ifdef WITH_ONNX
    tg::nn::Linear model(4, 3);
    const tg::Tensor x = tg::randn({2, 4});
    tg::onnx::save("model.onnx", model, {x});
    if (tg::mse_loss(tg::onnx::load("model.onnx")(x), model(x)).item<double>() > 1e-10) return 1;
#endif
}
