// The binomial sampler, written once for scalar, SIMD and CUDA code. It is included inside a
// namespace that defines Real, Word, Mask and their operations: see scalar.h.
//
// A sampler makes one attempt from one block of random bits. Its caller owns the retries.

#include "ops/binomial/math-inl.h"
#include "ops/binomial/philox-inl.h"

// An attempt fails with probability under 0.3, so all of them do with probability under 1e-33.
inline constexpr int kMaxAttempts = 64;

struct Attempt {
  Mask accepted;
  Word sample;  // In [0, n] even if not accepted.
};

// For whole numbers below 2^51 in size. AVX2 has no instruction for the general case.
QUANTSCOPE_HOST_DEVICE inline Word SmallToWord(Real x) {
  return BitsOf(x + kRounder) - BitsOf(kRounder);
}

// Samplers count the rarer outcome, so p <= 1/2.
struct Trials {
  // 1 - p is exact for p >= 1/2.
  QUANTSCOPE_HOST_DEVICE Trials(Word trials, Real chance)
      : exact_n(trials),
        n(ToReal(trials)),
        flipped(chance > 0.5),
        p(Select(flipped, 1.0 - chance, chance)) {}

  QUANTSCOPE_HOST_DEVICE Mask NeedsBtrs() const { return n * p >= 10.0; }
  QUANTSCOPE_HOST_DEVICE Word Successes(Word k) const { return Select(flipped, exact_n - k, k); }

  Word exact_n;
  Real n;
  Mask flipped;
  Real p;
};

// For n p < 10: subtracts P(0), P(1), ... from a uniform number until it is used up. The count
// starts at 0 and stops at n, so no uniform can take it out of range.
struct Inversion {
  // The tail beyond it is under 1e-30. Only rounding gets there, and the attempt is rejected.
  static constexpr int kMaxCount = 64;

  QUANTSCOPE_HOST_DEVICE explicit Inversion(const Trials& t)
      : trials(t), odds(t.p / (1.0 - t.p)), chance_of_none(Exp(t.n * Log1p(-t.p))) {}

  QUANTSCOPE_HOST_DEVICE Attempt Try(const Words& words) const {
    // Both are kept multiplied by k!, which takes the division out of P(k+1) / P(k).
    Real left = Uniform(words.first);
    Real chance = chance_of_none;
    Real count = 0.0;
    Mask open = trials.n > 0.0;
    for (int k = 0; k < kMaxCount && Any(open); ++k) {
      const Mask beyond = open && left >= chance;
      count = Select(beyond, count + 1.0, count);
      open = beyond && trials.n > k + 1.0;
      left = (left - chance) * (k + 1.0);
      chance = chance * ((trials.n - k) * odds);
    }
    return {!open, trials.Successes(SmallToWord(Select(open, 0.0, count)))};
  }

  Trials trials;
  Real odds;
  Real chance_of_none;
};

// For n p >= 10: transformed rejection with squeeze, with the constants and names of W. Hörmann,
// "The generation of binomial random variates", 1993. A candidate is held as its distance d from
// the mode, which a double holds exactly even where it cannot hold the candidate.
struct BtrsProposal {
  struct Candidate {
    Real v;
    Real us;
    Real d;
    Word k;
    Mask in_range;
    Mask is_squeezed;
  };

  QUANTSCOPE_HOST_DEVICE explicit BtrsProposal(const Trials& t)
      : trials(t),
        mode(floor((t.n + 1.0) * t.p)),
        exact_mode(ToWord(mode)),
        spq(sqrt(t.n * t.p * (1.0 - t.p))),
        b(1.15 + 2.53 * spq),
        a(-0.0873 + 0.0248 * b + 0.01 * t.p),
        c(t.n * t.p - mode + 0.5),
        v_r(0.92 - 4.2 / b) {}

  QUANTSCOPE_HOST_DEVICE Candidate Propose(const Words& words) const {
    const Real u = Uniform(words.first) - 0.5;
    const Real v = Uniform(words.second);
    const Real us = 0.5 - Abs(u);
    const Real d = floor((2.0 * a / us + b) * u + c);

    // The range is checked first, and in integers: a negative k wraps to above every n.
    const Mask convertible = Abs(d) < 0x1p51;
    const Word k = exact_mode + SmallToWord(d);
    const Mask in_range = convertible && k <= trials.exact_n;
    return {v, us, d, k, in_range, in_range && us >= 0.07 && v <= v_r};
  }

  QUANTSCOPE_HOST_DEVICE Attempt Result(Mask accepted, Word k) const {
    return {accepted, trials.Successes(Select(accepted, k, exact_mode))};
  }

  Trials trials;
  Real mode;
  Word exact_mode;
  Real spq;
  Real b;
  Real a;
  Real c;  // The paper's c, less the mode.
  Real v_r;
};

// The squeeze accepts four candidates in five, and needs no logarithm to do so or to be set up.
// What it does not accept, Btrs still may.
struct BtrsSqueeze : BtrsProposal {
  using BtrsProposal::BtrsProposal;

  QUANTSCOPE_HOST_DEVICE Attempt Try(const Words& words) const {
    const Candidate candidate = Propose(words);
    return Result(candidate.is_squeezed, candidate.k);
  }
};

struct Btrs : BtrsProposal {
  QUANTSCOPE_HOST_DEVICE explicit Btrs(const Trials& t)
      : BtrsProposal(t),
        alpha((2.83 + 5.1 / b) * spq),
        slope(Log(t.p * (t.n - mode + 1.0) / ((1.0 - t.p) * (mode + 1.0)))),
        rest_at_mode(StirlingRest(mode) + StirlingRest(t.n - mode)) {}

  // log(P(mode + d) / P(mode)). The paper's terms are of the size of n, and for large n they
  // cancel to noise; these are of the size of d.
  QUANTSCOPE_HOST_DEVICE Real LogRatio(Real d) const {
    const Real hits = mode + d;
    const Real misses = trials.n - mode - d;
    return d * slope - (hits + 0.5) * Log1p(d / (mode + 1.0)) -
           (misses + 0.5) * Log1p(-d / (trials.n - mode + 1.0)) +
           (rest_at_mode - StirlingRest(hits) - StirlingRest(misses));
  }

  QUANTSCOPE_HOST_DEVICE Attempt Try(const Words& words) const {
    const auto [v, us, d, k, in_range, is_squeezed] = Propose(words);
    if (!Any(in_range && !is_squeezed)) return Result(is_squeezed, k);
    const Real height = v * alpha * (us * us) / (a + b * (us * us));
    return Result(is_squeezed || (in_range && Log(height) <= LogRatio(Select(in_range, d, 0.0))),
                  k);
  }

  Real alpha;
  Real slope;
  Real rest_at_mode;
};
