// Attention calls: products around one kernel, on blocks of heads and queries whose scores have a bounded size.
#include <algorithm>
#include <cmath>

#include "tilegrad/backends/gpu/layouts.hpp"
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/strided_loop.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

/// `x` as (head, row, column), or an undefined tensor if its leading axes do not join.
Tensor joined_heads(const Tensor& x) {
    Shape heads(x.shape().begin(), x.shape().end() - 2);
    Ints strides[] = {Ints(x.strides().begin(), x.strides().end() - 2)};
    join_axes(memory_order(heads, dense_strides(heads)), heads, strides);
    if (heads.size() > 1) return {};
    return strided_view(x, {heads[0], x.size(-2), x.size(-1)},
                        {strides[0][0], x.strides()[x.rank() - 2], x.strides().back()});
}

class Attention {
public:
    Attention(const Task& task, const Call& call, const primitive::Attention& options)
        : task_(task),
          call_(call),
          options_(options),
          dtype_(call.output().dtype()),
          q_(by_heads(call.input(0))),
          k_(by_heads(call.input(1))),
          v_(by_heads(call.input(2))) {}

    void forward() const {
        const Tensor y = target_for(call_.output());
        for_each_block([&](const Block& block) {
            const Tensor scores = block.product(task_, block.queries_of(q_), block.keys_of(k_), {});
            Lanes(scores.size(0) * scores.size(1), block.keys, 1)
                .run(launch("weigh", block, scores).updates("statistics", call_.output(1)));
            multiply(task_, scores, block.keys_of(v_), block.queries_of(y), {}, {.first = true});
        });
        deliver(y, call_.output());
    }

    void gradient() const {
        const Tensor dy = by_heads(call_.input(6));
        const Tensor dots = converted(call_.input(7), dtype_, Layout::ChannelsFirst);
        const Tensor dq = target_for(call_.output(0));
        const Tensor dk = target_for(call_.output(1));
        const Tensor dv = target_for(call_.output(2));
        const bool adds = block_queries() < queries() || keys_before(queries()) < keys();
        if (adds) {
            fill(task_.op, 0, dk);
            fill(task_.op, 0, dv);
        }
        for_each_block([&](const Block& block) {
            const Tensor scores = block.product(task_, block.queries_of(q_), block.keys_of(k_), {});
            const Tensor gradients = block.product(task_, block.queries_of(dy), block.keys_of(v_), {.first = true});
            const int width = block.keys % pack_width == 0 ? pack_width : 1;
            launch("differentiate", block, scores)
                .reads("statistics", call_.input(5))
                .reads("dots", dots)
                .updates("gradients", gradients)
                .define("W", width)
                .divisor("row_packs", block.keys / width)
                .run_for(scores.numel() / width);
            const auto give = [&](const Tensor& weights, const Tensor& rows, const Tensor& total,
                                  StrongZeros zeros) {
                const Tensor own = block.keys_of(total);
                const Tensor part = adds ? new_tensor(task_.op, own.shape(), dtype_) : own;
                multiply(task_, transposed(weights), block.queries_of(rows), part, {}, zeros);
                if (adds) add_to(task_, own, part);
            };
            give(scores, dy, dv, {true, true});
            give(gradients, q_, dk, {.first = true});
            multiply(task_, gradients, block.keys_of(k_), block.queries_of(dq), {}, {.first = true});
        });
        deliver(dq, call_.output(0));
        deliver(dk, call_.output(1));
        deliver(dv, call_.output(2));
    }

private:
    static constexpr std::int64_t most_scores = std::int64_t{1} << 26;

    struct Block {
        Range heads;
        Range queries;
        std::int64_t keys;  ///< From the first on.

        Tensor rows_of(const Tensor& x, Range rows) const {
            return strided_view(x, {heads.size(), rows.size(), x.size(2)}, x.strides(),
                                heads.begin * x.strides()[0] + rows.begin * x.strides()[1]);
        }
        Tensor queries_of(const Tensor& x) const { return rows_of(x, queries); }
        Tensor keys_of(const Tensor& x) const { return rows_of(x, {0, keys}); }

        /// a b^T, with a row for each query and a column for each key.
        Tensor product(const Task& task, const Tensor& a, const Tensor& b, StrongZeros zeros) const {
            Tensor result = new_tensor(task.op, {heads.size(), queries.size(), keys}, a.dtype());
            multiply(task, a, transposed(b), result, {}, zeros);
            return result;
        }
    };

    std::int64_t queries() const { return q_.size(1); }
    std::int64_t keys() const { return k_.size(1); }
    std::int64_t keys_before(std::int64_t query) const {
        return options_.is_causal ? std::min(query, keys()) : keys();
    }
    /// A causal mask hides the keys after a block, so shorter blocks do less work.
    std::int64_t block_queries() const {
        const std::int64_t wanted = options_.is_causal && queries() >= 2048 ? 1024 : queries();
        return std::clamp<std::int64_t>(most_scores / keys(), 1, wanted);
    }

    void for_each_block(const auto& visit) const {
        const std::int64_t rows = block_queries();
        const std::int64_t heads = std::max<std::int64_t>(most_scores / (rows * keys()), 1);
        for (std::int64_t head = 0; head < q_.size(0); head += heads) {
            for (std::int64_t query = 0; query < queries(); query += rows) {
                const std::int64_t end = std::min(query + rows, queries());
                visit(Block{{head, std::min(head + heads, q_.size(0))}, {query, end}, keys_before(end)});
            }
        }
    }

    Tensor by_heads(const Tensor& x) const {
        const Tensor joined = x.dtype() == dtype_ ? joined_heads(x) : Tensor();
        return joined.defined() ? joined : joined_heads(converted(x, dtype_, Layout::ChannelsFirst));
    }
    Tensor target_for(const Tensor& output) const {
        const Tensor joined = joined_heads(output);
        return joined.defined() ? joined : joined_heads(new_tensor(task_.op, output.shape(), dtype_));
    }
    void deliver(const Tensor& target, const Tensor& output) const {
        if (target.body().storage == output.body().storage) return;
        copy(task_.op, strided_view(target, output.shape(), dense_strides(output.shape())), output);
    }

    Launch launch(std::string_view kernel, const Block& block, const Tensor& scores) const {
        const Shape& shape = call_.input().shape();
        const Tensor& mask = call_.input(3);
        const double dropout = options_.dropout;
        const double rounded = dtype_ == DType::Float32 ? static_cast<float>(dropout) : dropout;
        Launch launch(task_, "attention", kernel, dtype_);
        launch.updates("scores", scores).reads("mask", mask).reads("key", call_.input(4));
        launch.axes({shape.begin(), shape.end() - 2}).index("queries", queries()).index("keys", keys());
        launch.index("first_head", block.heads.begin).index("first_query", block.queries.begin);
        launch.divisor("block_queries", block.queries.size()).index("is_causal", options_.is_causal ? 1 : 0);
        launch.number("scale", options_.scale).number("kept", dropout == 1 ? 0 : 1 / (1 - dropout));
        launch.integer("threshold", static_cast<std::int64_t>(std::ceil(rounded * 0x1p24)));
        if (!mask.defined()) return launch;
        const Ints& strides = mask.strides();
        launch.strides("mask", {strides.begin(), strides.end() - 2});
        launch.indices("mask_steps", {strides.end() - 2, strides.end()});
        launch.index("mask_is_bool", mask.dtype() == DType::Bool ? 1 : 0);
        return launch;
    }

    const Task& task_;
    const Call& call_;
    const primitive::Attention& options_;
    DType dtype_;
    Tensor q_;
    Tensor k_;
    Tensor v_;
};

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Attention& attention) {
    const Attention passes(task, call, attention);
    attention.pass == primitive::Attention::Pass::Forward ? passes.forward() : passes.gradient();
}

}  // namespace tilegrad::detail::gpu
