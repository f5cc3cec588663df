// What it takes to write an op as the library does, with a kernel on tiles or on a GPU.
#pragma once

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/ops/elementwise/user_formula.hpp"
