// The errors that only a kernel can find, in the same words on every back end.
#pragma once

#include <cstdint>
#include <string_view>

namespace tilegrad::detail {

[[noreturn, gnu::cold]] void fail_on_index(std::string_view op, std::int64_t position, std::int64_t length);
[[noreturn, gnu::cold]] void fail_on_label(std::int64_t label, std::int64_t classes, std::int64_t ignore_index);

}  // namespace tilegrad::detail
