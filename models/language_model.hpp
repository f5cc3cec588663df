// The base class of the language models, their key-value cache, and text generation.
#pragma once

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "tilegrad/tilegrad.hpp"

namespace tilegrad::models {

/// Stores the attention keys and values of the tokens that a language model has processed, so that later calls need
/// only the new tokens. Use each cache with one model.
class KeyValueCache {
public:
    KeyValueCache() = default;
    // A copy would write its tokens over those of the original.
    KeyValueCache(const KeyValueCache&) = delete;
    KeyValueCache& operator=(const KeyValueCache&) = delete;

    /// The number of cached tokens in each sequence.
    std::int64_t length() const { return length_; }
    /// Forgets all tokens after the first `length`.
    void truncate(std::int64_t length) {
        if (length < 0) throw Error("truncate: the length is " + std::to_string(length) + "; expected 0 or more");
        length_ = std::min(length, length_);
    }

private:
    friend class CausalAttention;
    friend class LanguageModel;

    /// Appends `latest` (N, heads, L, features) to the tokens cached in `slot`, and returns all of them.
    Tensor extended(std::size_t slot, const Tensor& latest) {
        Tensor& stored = stored_[slot];
        const std::int64_t end = length_ + latest.size(2);
        if (length_ == 0 || end > stored.size(2)) {
            const Tensor earlier = stored;
            stored = zeros({latest.size(0), latest.size(1), 2 * end, latest.size(3)}, latest.dtype());
            if (length_ > 0) slice(stored, 2, 0, length_).copy_from(slice(earlier, 2, 0, length_));
        }
        slice(stored, 2, length_, end).copy_from(latest);
        return slice(stored, 2, 0, end);
    }

    Tensors stored_;  ///< The keys and the values of each block, with room for more.
    std::int64_t length_ = 0;
};

/// Causal self-attention with an optional cache, for one call of a `LanguageModel`. Each token attends to itself
/// and to all earlier tokens, including cached ones. You need it only to write a language model of your own.
class CausalAttention {
public:
    /// Prepares for `count` new tokens that follow those in `cache`, which may be null.
    CausalAttention(KeyValueCache* cache, std::int64_t count)
        : cache_(cache), first_(cache != nullptr ? cache->length() : 0) {
        if (first_ > 0 && count > 1) mask_ = arange(first_ + count) <= unsqueeze(arange(count) + first_, 1);
    }

    /// The position of the first new token in the sequence.
    std::int64_t first() const { return first_; }

    /// Computes one block's attention, for tensors of shape (N, heads, L, features). Call it once per block, in
    /// order. Keys and values may have fewer heads than queries.
    Tensor operator()(const Tensor& query, Tensor key, Tensor value, double dropout = 0) {
        if (cache_ != nullptr) {
            key = cache_->extended(slot_++, key);
            value = cache_->extended(slot_++, value);
        }
        return scaled_dot_product_attention(
            query, key, value, {.mask = mask_, .dropout = dropout, .is_causal = first_ == 0, .enable_gqa = true});
    }

private:
    KeyValueCache* cache_;
    std::int64_t first_;
    std::size_t slot_ = 0;
    Tensor mask_;
};

/// The base class of causal language models. It maps int64 tokens (N, L) to next-token logits (N, L, vocabulary).
class LanguageModel : public nn::Module {
public:
    using Module::operator();
    Tensor forward(Tensor tokens) override { return logits_of(features(tokens, nullptr)); }
    /// Returns the logits for `tokens` that continue the sequences in `cache`, and appends the tokens to the cache.
    Tensor operator()(const Tensor& tokens, KeyValueCache& cache) {
        return call([&] { return logits_of(features(tokens, &cache)); });
    }
    /// Appends `tokens` to `cache`, and returns the logits for the last position only, as (N, vocabulary).
    Tensor next_logits(const Tensor& tokens, KeyValueCache& cache) {
        return call([&] { return logits_of(select(features(tokens, &cache), 1, -1)); });
    }
    /// The maximum sequence length.
    std::int64_t positions() const { return positions_; }

protected:
    /// `blocks` is the number of attention layers, and `positions` the maximum sequence length.
    explicit LanguageModel(std::int64_t blocks, std::int64_t positions = std::numeric_limits<std::int64_t>::max())
        : blocks_(blocks), positions_(positions) {}

    /// Override this to compute the final hidden states (N, L, width). Each block must call `attention` exactly
    /// once.
    virtual Tensor features_of(const Tensor& tokens, CausalAttention& attention) = 0;
    /// Override this to map hidden states to logits.
    virtual Tensor logits_of(const Tensor& features) = 0;

private:
    Tensor features(const Tensor& tokens, KeyValueCache* cache) {
        const std::int64_t room = positions_ - (cache != nullptr ? cache->length_ : 0);
        if (tokens.rank() != 2 || tokens.size(1) < 1 || tokens.size(1) > room) {
            const bool has_limit = positions_ < std::numeric_limits<std::int64_t>::max();
            throw Error(describe() + ": the tokens have shape " + to_string(tokens.shape()) +
                        "; expected (N, L) with L " + (has_limit ? "from 1 to " + std::to_string(room) : "> 0"));
        }
        if (cache != nullptr) prepare(*cache, tokens.size(0));
        CausalAttention attention(cache, tokens.size(1));
        Tensor x = features_of(tokens, attention);
        if (cache != nullptr) cache->length_ += tokens.size(1);
        return x;
    }

    void prepare(KeyValueCache& cache, std::int64_t batch) const {
        if (cache.length_ == 0) return cache.stored_.resize(2 * blocks_);
        if (std::ssize(cache.stored_) == 2 * blocks_ && cache.stored_[0].size(0) == batch) return;
        throw Error(describe() + ": the cache holds " + std::to_string(cache.stored_[0].size(0)) +
                    " sequences for " + std::to_string(cache.stored_.size() / 2) + " blocks; expected " +
                    std::to_string(batch) + " for " + std::to_string(blocks_) + ". Start a new cache");
    }

    std::int64_t blocks_;
    std::int64_t positions_;
};

/// Options for sampling a token. Temperature is applied first, then `top_k`, then `top_p`.
struct SamplingOptions {
    double temperature = 1;  ///< Divides the logits. 0 always takes the most likely token.
    std::int64_t top_k = 0;  ///< Samples only from this many of the most likely tokens. 0 means no limit.
    /// Samples only from the smallest set of most likely tokens whose probabilities add up to at least this
    /// (nucleus sampling).
    double top_p = 1;
};

/// Samples one token for each row of `logits` (N, vocabulary), with this thread's random number generator. The
/// result is int64, of shape (N).
inline Tensor sample_token(const Tensor& logits, const SamplingOptions& options = {}) {
    if (!(options.temperature >= 0) || options.top_k < 0 || !(options.top_p > 0 && options.top_p <= 1)) {
        throw Error("sample_token: got the temperature " + std::to_string(options.temperature) + ", top_k " +
                    std::to_string(options.top_k) + " and top_p " + std::to_string(options.top_p) +
                    "; expected 0 or more for the first two, and top_p in (0, 1]");
    }
    if (logits.rank() != 2)
        throw Error("sample_token: the logits have shape " + to_string(logits.shape()) +
                    "; expected (N, vocabulary)");
    if (options.temperature == 0) return argmax(logits, 1);
    const Tensor scores = logits.to(DType::Float64) / options.temperature;
    if (options.top_k == 0 && options.top_p == 1) return select(multinomial(softmax(scores, 1)), 1, 0);
    const std::int64_t count = options.top_k == 0 ? logits.size(1) : std::min(options.top_k, logits.size(1));
    const auto [best, tokens] = topk(scores, count);
    Tensor weights = softmax(best, 1);
    if (options.top_p < 1) weights = weights * (cumsum(weights, 1) - weights < options.top_p);
    return select(gather(tokens, 1, multinomial(weights)), 1, 0);
}

/// Options for `generate`.
struct GenerateOptions {
    /// The maximum number of new tokens. Generation also stops at the model's maximum sequence length.
    std::int64_t most_tokens = 64;
    SamplingOptions sampling;  ///< How each token is sampled.
    /// Generation stops at any of these tokens, which is left out of the result.
    std::vector<std::int64_t> stop_tokens;
    std::function<void(std::int64_t token)> on_token;  ///< Called with each new token as soon as it is sampled.
};

/// Generates a continuation of `prompt`, and returns only the new tokens. The model runs in eval mode and without
/// recording; its mode is restored afterwards.
inline std::vector<std::int64_t> generate(LanguageModel& model, const std::vector<std::int64_t>& prompt,
                                          const GenerateOptions& options = {}) {
    if (prompt.empty())
        throw Error("generate: the prompt is empty; expected a token or more, such as the one that starts a text");
    struct InEvalMode {
        std::vector<std::pair<nn::Module*, bool>> modes;
        ~InEvalMode() {
            for (const auto& [module, was_training] : modes) module->train(was_training);
        }
    } scope;
    model.visit([&](const std::string& /*path*/, nn::Module& module) {
        scope.modes.emplace_back(&module, module.is_training());
    });
    model.eval();
    const NoGrad untracked;

    KeyValueCache cache;
    std::vector<std::int64_t> written;
    for (Tensor next = from_vector(prompt, {std::ssize(prompt)});
         std::ssize(written) < options.most_tokens && cache.length() < model.positions();) {
        next = sample_token(model.next_logits(unsqueeze(next, 0), cache), options.sampling);
        const auto token = next.item<std::int64_t>();
        if (std::ranges::count(options.stop_tokens, token) > 0) break;
        written.push_back(token);
        if (options.on_token) options.on_token(token);
    }
    return written;
}

}  // namespace tilegrad::models
