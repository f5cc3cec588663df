#include "tilegrad/framework/primitives/faults.hpp"

#include "tilegrad/framework/fail.hpp"

namespace tilegrad::detail {

void fail_on_index(std::string_view op, std::int64_t position, std::int64_t length) {
    fail(op, "an index is {}, but must be in [0, {})", position, length);
}

void fail_on_label(std::int64_t label, std::int64_t classes, std::int64_t ignore_index) {
    fail("cross_entropy",
         "a label is {}, but must be in [0, {}) or be the ignore_index, {}. Labels count from 0, and the model "
         "needs an output for each; to skip this one, set .ignore_index = {}",
         label, classes, ignore_index, label);
}

}  // namespace tilegrad::detail
