// Everything needed to write an op as the library does, with a kernel for the CPU's tiles or for a GPU.
#pragma once

#include "tilegrad/autograd/op.hpp"
#include "tilegrad/autograd/registry.hpp"
#include "tilegrad/framework/device/launch.hpp"
#include "tilegrad/ops/elementwise/user_formula.hpp"
