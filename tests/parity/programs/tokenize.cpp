// tokenize TOKENIZER TEXTS: prints the tokens of each text of a JSON list, and the bytes that they decode to.
#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>
#include <tilegrad/tokenizer.hpp>

int main(int argc, char** argv) try {
    if (argc != 3) throw std::invalid_argument("usage: tokenize TOKENIZER TEXTS.json");
    const tilegrad::Tokenizer tokenizer(argv[1]);
    nlohmann::json answers = nlohmann::json::array();
    for (const auto& text : nlohmann::json::parse(std::ifstream(argv[2]))) {
        const std::vector<std::int64_t> tokens = tokenizer.encode(text.get<std::string>());
        const std::string decoded = tokenizer.decode(tokens);
        answers.push_back(
            {{"tokens", tokens}, {"bytes", std::vector<unsigned char>(decoded.begin(), decoded.end())}});
    }
    std::cout << answers << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
