// What is worth saying about the tensors of a dump.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "quant/dump.h"

namespace quantscope {

enum class Oddity { kEmpty, kConstant, kNotFinite };

// From this many tensors on, those with the same thing to be said share a line.
inline constexpr size_t kManyTensors = 4;

// Whether the tensor is a shape, a size, a mask or the like, which nothing quantizes.
bool IsBookkeeping(const TensorRecord& tensor);

// A line for each tensor that is empty or constant, or held NaN or infinity, and is no bookkeeping.
// `wanted` is asked once about each such finding.
std::vector<std::string> WarningsAbout(
    std::span<const TensorRecord* const> tensors,
    const std::function<bool(const TensorRecord&, Oddity)>& wanted = {});

// "a, b, c", cut short with "and 7 more" where it would not fit a screen.
std::string ListNames(std::span<const std::string> names);

}  // namespace quantscope
