#pragma once

#include <unistd.h>

#include "support/testing.hpp"

namespace tilegrad::testing {

/// Root may write to any file. While this lives, a process of root's acts as nobody, who may use `folder`.
class OrdinaryUser {
public:
    explicit OrdinaryUser(const TemporaryFolder& folder) {
        std::filesystem::permissions(folder.path(), std::filesystem::perms::all);
        if (was_root_) REQUIRE(seteuid(65534) == 0);
    }
    OrdinaryUser(const OrdinaryUser&) = delete;
    OrdinaryUser& operator=(const OrdinaryUser&) = delete;
    ~OrdinaryUser() {
        if (was_root_ && seteuid(0) != 0) std::abort();
    }

private:
    bool was_root_ = geteuid() == 0;
};

}  // namespace tilegrad::testing
