// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3",
// 2011). Part of rule-inl.h.

// 128 random bits: all that one attempt at a sample uses.
struct Words {
  Word first;
  Word second;
};

// Each 32-bit word lives in the low half of a Word. What gathers in the high half is never used.
QUANTSCOPE_HOST_DEVICE inline Words Philox(uint64_t key, Word counter_low, Word counter_high) {
  Word x0 = counter_low;
  Word x1 = counter_low >> 32;
  Word x2 = counter_high;
  Word x3 = counter_high >> 32;
  uint64_t key0 = key;
  uint64_t key1 = key >> 32;
  QUANTSCOPE_UNROLL
  for (int round = 0; round < 10; ++round) {
    const Word product0 = MultiplyLow(x0, 0xD2511F53);
    const Word product2 = MultiplyLow(x2, 0xCD9E8D57);
    x0 = (product2 >> 32) ^ x1 ^ key0;
    x1 = product2;
    x2 = (product0 >> 32) ^ x3 ^ key1;
    x3 = product0;
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return {(x0 & 0xFFFFFFFF) | x1 << 32, (x2 & 0xFFFFFFFF) | x3 << 32};
}

// The middle of one of 2^52 equal cells of (0, 1). It is exact, so it is never 0 or 1.
QUANTSCOPE_HOST_DEVICE inline Real Uniform(Word bits) {
  return FromBits(bits >> 12 | BitsOf(1.0)) - (1 - 0x1p-53);
}
