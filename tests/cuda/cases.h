// Inputs that the kernels meet both on CPU threads and on a GPU.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "quant/element_type.h"

namespace quantscope::cuda {

// The bits of `count` float32 values, by name.
inline std::map<std::string, std::vector<uint32_t>> Distributions(size_t count) {
  constexpr float kInf = std::numeric_limits<float>::infinity();
  std::mt19937 random(count);
  std::normal_distribution<float> normal;
  const auto share = [count](size_t i) {
    return static_cast<float>(i) / static_cast<float>(count);
  };
  const std::map<std::string, std::function<float(size_t)>> rules{
      {"normal", [&](size_t) { return normal(random); }},
      {"relu6", [&](size_t) { return std::clamp(8 * normal(random), 0.0F, 6.0F); }},
      {"zeros", [&](size_t i) { return i % 2 ? 0.0F : -0.0F; }},
      {"constant", [&](size_t) { return -2.0F; }},
      {"narrow", [&](size_t i) { return 1000 + share(i); }},
      {"growing", [&](size_t i) { return std::exp2(std::exp2(26 * share(i) - 20)); }},
      {"shrinking", [&](size_t i) { return -std::exp2(-std::exp2(27.2F * share(i) - 20)); }},
      {"outlier", [&](size_t i) { return i + 1 == count ? 3e38F : 1 + share(i); }},
      {"infinite", [&](size_t i) { return i % 3 ? (i % 3 == 1 ? kInf : -kInf) : std::nanf(""); }},
      {"any bits", [&](size_t) { return std::bit_cast<float>(static_cast<uint32_t>(random())); }}};
  std::map<std::string, std::vector<uint32_t>> all;
  for (const auto& [name, rule] : rules) {
    std::vector<uint32_t>& bits = all[name];
    for (size_t i = 0; i < count; ++i) bits.push_back(std::bit_cast<uint32_t>(rule(i)));
  }
  return all;
}

// An order of batches in which the bins are coarsened again and again.
inline constexpr const char* kEverWider[] = {"zeros",     "narrow",   "constant", "narrow",
                                             "relu6",     "infinite", "growing",  "normal",
                                             "shrinking", "outlier",  "any bits", "narrow"};

// For float16 and bfloat16 alike. The top halves keep their signs, order, zeros and most NaNs.
inline std::vector<uint16_t> TopHalves(const std::vector<uint32_t>& bits) {
  std::vector<uint16_t> halves(bits.size());
  std::ranges::transform(bits, halves.begin(), [](uint32_t word) { return word >> 16; });
  return halves;
}

// Calls check(name, elements, type) for every distribution in every type that the kernel reads.
template <typename Check>
void ForEveryInput(size_t count, Check check) {
  for (const auto& [name, bits] : Distributions(count)) {
    const std::string label = name + ", " + std::to_string(count) + " x ";
    check(label + "float32", bits, ElementType::kFloat32);
    check(label + "float16", TopHalves(bits), ElementType::kFloat16);
    check(label + "bfloat16", TopHalves(bits), ElementType::kBFloat16);
  }
}

}  // namespace quantscope::cuda
