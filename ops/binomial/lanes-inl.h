// The vocabulary of scalar.h over Highway vectors. Included once per target, inside its namespace.
// The wrappers exist so that a plain number can stand beside a vector in a formula.

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<double> kReals;
inline constexpr hn::ScalableTag<uint64_t> kWords;
inline constexpr hn::ScalableTag<int64_t> kIntegers;

template <typename T>
struct Pack {
  using Tag = hn::ScalableTag<T>;
  HWY_INLINE Pack(T value) : v(hn::Set(Tag(), value)) {}
  HWY_INLINE Pack(hn::Vec<Tag> vector) : v(vector) {}
  hn::Vec<Tag> v;
};

using Real = Pack<double>;
using Word = Pack<uint64_t>;

struct Mask {
  hn::Mask<Real::Tag> m;
  HWY_INLINE auto OfWords() const { return hn::RebindMask(kWords, m); }
};

HWY_INLINE Mask operator&&(Mask a, Mask b) { return {hn::And(a.m, b.m)}; }
HWY_INLINE Mask operator||(Mask a, Mask b) { return {hn::Or(a.m, b.m)}; }
HWY_INLINE Mask operator!(Mask a) { return {hn::Not(a.m)}; }
HWY_INLINE bool Any(Mask a) { return !hn::AllFalse(kReals, a.m); }

HWY_INLINE Real operator+(Real a, Real b) { return hn::Add(a.v, b.v); }
HWY_INLINE Real operator-(Real a, Real b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Real operator*(Real a, Real b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Real operator/(Real a, Real b) { return hn::Div(a.v, b.v); }
HWY_INLINE Real operator-(Real a) { return hn::Neg(a.v); }
HWY_INLINE Mask operator==(Real a, Real b) { return {hn::Eq(a.v, b.v)}; }
HWY_INLINE Mask operator<(Real a, Real b) { return {hn::Lt(a.v, b.v)}; }
HWY_INLINE Mask operator<=(Real a, Real b) { return {hn::Le(a.v, b.v)}; }
HWY_INLINE Mask operator>(Real a, Real b) { return b < a; }
HWY_INLINE Mask operator>=(Real a, Real b) { return b <= a; }
HWY_INLINE Real Select(Mask mask, Real yes, Real no) { return hn::IfThenElse(mask.m, yes.v, no.v); }
HWY_INLINE Real Abs(Real x) { return hn::Abs(x.v); }
HWY_INLINE Real floor(Real x) { return hn::Floor(x.v); }
HWY_INLINE Real sqrt(Real x) { return hn::Sqrt(x.v); }

HWY_INLINE Word operator+(Word a, Word b) { return hn::Add(a.v, b.v); }
HWY_INLINE Word operator-(Word a, Word b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Word operator&(Word a, Word b) { return hn::And(a.v, b.v); }
HWY_INLINE Word operator|(Word a, Word b) { return hn::Or(a.v, b.v); }
HWY_INLINE Word operator^(Word a, Word b) { return hn::Xor(a.v, b.v); }
HWY_INLINE Word operator<<(Word a, int bits) { return hn::ShiftLeftSame(a.v, bits); }
HWY_INLINE Word operator>>(Word a, int bits) { return hn::ShiftRightSame(a.v, bits); }
HWY_INLINE Mask operator<=(Word a, Word b) { return {hn::RebindMask(kReals, hn::Le(a.v, b.v))}; }

HWY_INLINE Word Select(Mask mask, Word yes, Word no) {
  return hn::IfThenElse(mask.OfWords(), yes.v, no.v);
}

HWY_INLINE Word MultiplyLow(Word a, Word b) {
  const hn::ScalableTag<uint32_t> halves;
  return hn::MulEven(hn::BitCast(halves, a.v), hn::BitCast(halves, b.v));
}

HWY_INLINE Real ToReal(Word x) { return hn::ConvertTo(kReals, hn::BitCast(kIntegers, x.v)); }
HWY_INLINE Word ToWord(Real x) { return hn::BitCast(kWords, hn::ConvertInRangeTo(kIntegers, x.v)); }
HWY_INLINE Word BitsOf(Real x) { return hn::BitCast(kWords, x.v); }
HWY_INLINE Real FromBits(Word bits) { return hn::BitCast(kReals, bits.v); }
