// Check calls.
#include <cstring>

#include "tilegrad/backends/cpu/primitives.hpp"
#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

void run_on_tiles(const Call& call, const primitive::Check& check) {
    launch({.name = call.name, .space = {{call.input().numel()}}, .operands = {reads(call.input())}, .cost = 0.25},
           [op = call.name, check](const Block& block) {
               const View& view = block.views[0];
               require(std::memchr(view.bytes, 0, view.shape[0]) == nullptr, op, "{}", check.message);
           });
}

}  // namespace tilegrad::detail
