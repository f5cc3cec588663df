// Index calls.
#include "tilegrad/backends/gpu/primitives.hpp"
#include "tilegrad/framework/copy.hpp"
#include "tilegrad/framework/fail.hpp"
#include "tilegrad/framework/tensor_internals.hpp"

namespace tilegrad::detail::gpu {
namespace {

Ints without_middle(const Ints& strides) { return {strides[0], 0, strides[2]}; }

}  // namespace

void run_on_gpu(const Task& task, const Call& call, const primitive::Index& index) {
    using Kind = primitive::Index::Kind;
    const bool takes = index.kind == Kind::Take;
    const auto moved = [&](const Tensor& x) { return takes || index.kind == Kind::Put ? as_bits(x) : x; };
    const Tensor table = moved(takes ? call.input() : call.output());
    const Tensor picks = moved(takes ? call.output() : call.input());
    if (index.background) fill(task.op, *index.background, call.output());
    if (picks.numel() == 0) return;
    require(table.size(1) > 0, task.op, "the indexed axis is empty, so no index is valid");
    const Tensor places = broadcast_view(task.op, call.input(1), picks.shape());

    Launch launch(task, "index", takes ? "take" : "scatter", table.dtype());
    launch.axes(picks.shape())
        .may_report(Fault::Kind::Index)
        .index("has_background", index.background ? 1 : 0)
        .index("table_length", table.size(1))
        .index("table_step", table.strides()[1])
        .strides("table", without_middle(table.strides()));
    if (takes) {
        return launch.reads("table", table)
            .reads("index", places)
            .operand("picks", picks, index.background ? Operand::Access::Update : Operand::Access::Write)
            .strides("index", places.strides())
            .strides("picks", picks.strides())
            .run_for(picks.numel());
    }
    // Lines that repeat one index are sorted once.
    Shape lines = places.shape();
    for (const int axis : {0, 2}) lines[axis] = places.strides()[axis] == 0 ? 1 : lines[axis];
    const SortedLines sorted = sort_lines(task, strided_view(places, lines, places.strides()), false);
    launch.reads("keys", sorted.keys)
        .reads("turns", sorted.positions)
        .reads("picks", picks)
        .updates("table", table)
        .define("ADDS", index.kind == Kind::Add ? 1 : 0)
        .define("KEEPS_LARGEST", index.kind == Kind::Max ? 1 : 0)
        .define("KEEPS_SMALLEST", index.kind == Kind::Min ? 1 : 0)
        .strides("keys", {lines[0] > 1 ? lines[1] * lines[2] : 0, 0, lines[2] > 1 ? lines[1] : 0})
        .strides("picks", without_middle(picks.strides()))
        .index("pick_step", picks.strides()[1])
        .run_for(picks.numel());
}

}  // namespace tilegrad::detail::gpu
