// ATen, for tensor arithmetic. In C++20, Clang takes it only once IValue is complete.
#pragma once

#include <ATen/core/ivalue.h>
// Keeps the two from being sorted.
#include <ATen/ATen.h>
