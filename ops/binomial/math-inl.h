// Elementary functions for rule-inl.h, good to a few units in the last place. Those of libm,
// Highway and CUDA differ from each other in the last bit, which would change a sample now and
// then.

// c0 + c1 x + c2 x^2 + ..., in pairs to halve the chain of dependent operations.
template <typename... Rest>
QUANTSCOPE_HOST_DEVICE inline Real Polynomial(Real x, double c0, double c1, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return c0 + c1 * x;
  } else {
    return c0 + c1 * x + x * x * Polynomial(x, rest...);
  }
}

inline constexpr double kLn2 = 0.6931471805599453;
inline constexpr double kRounder =
    0x1.8p52;  // Adding it leaves the nearest integer in the low bits.

// log(x), for a caller that also knows x - 1 more exactly than x can show it.
QUANTSCOPE_HOST_DEVICE inline Real Log(Real x, Real x_minus_1) {
  // x = 2^exponent * mantissa, with the mantissa in [sqrt(1/2), sqrt(2)).
  const Word lowest = BitsOf(0.7071067811865476);
  const Word bits = BitsOf(x) + (BitsOf(1.0) - lowest);
  const Real exponent = FromBits(bits >> 52 | BitsOf(0x1p52)) - (0x1p52 + 1023);
  const Real mantissa = FromBits((bits & 0xFFFFFFFFFFFFF) + lowest);

  // log(1 + f) = 2 atanh(s)
  const Real f = Select(exponent == 0.0, x_minus_1, mantissa - 1.0);
  const Real s = f / (2.0 + f);
  return exponent * kLn2 + s * Polynomial(s * s, 2.0, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11,
                                          2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19);
}

QUANTSCOPE_HOST_DEVICE inline Real Log(Real x) { return Log(x, x - 1.0); }
QUANTSCOPE_HOST_DEVICE inline Real Log1p(Real x) { return Log(1.0 + x, x); }

// For x in [-16, 0].
QUANTSCOPE_HOST_DEVICE inline Real Exp(Real x) {
  const Real rounded = x * (1 / kLn2) + kRounder;
  const Real r = x - (rounded - kRounder) * kLn2;
  return FromBits((BitsOf(rounded) + 1023) << 52) *
         Polynomial(r, 1.0, 1.0, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040,
                    1.0 / 40320, 1.0 / 362880, 1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600,
                    1.0 / 6227020800);
}

// What Stirling's formula lacks: log k! - ((k + 1/2) log(k + 1) - (k + 1) + log(2 pi) / 2).
QUANTSCOPE_HOST_DEVICE inline Real StirlingRest(Real k) {
  const Real z = 1.0 / (k + 1.0);
  Real rest = z * Polynomial(z * z, 1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188,
                             -691.0 / 360360);
  constexpr int kTabulated = 10;
  if (Any(k < kTabulated)) {
    constexpr double kExact[kTabulated] = {
        0.08106146679532726,  0.04134069595540929, 0.02767792568499834, 0.02079067210376509,
        0.01664469118982119,  0.01387612882307075, 0.01189670994589177, 0.01041126526197210,
        0.009255462182712733, 0.008330563433362871};
    QUANTSCOPE_UNROLL
    for (int i = 0; i < kTabulated; ++i) rest = Select(k == i, kExact[i], rest);
  }
  return rest;
}
