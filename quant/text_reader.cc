#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cfloat>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "quant/fail.h"
#include "quant/limits.h"
#include "quant/linear_bins.h"
#include "quant/text_format.h"

namespace quantscope {
namespace {

using Fields = std::span<const std::string_view>;
constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kPadding = " \t\"";

std::string_view Trim(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kPadding), text.size()));
  return text.substr(0, text.find_last_not_of(kPadding) + 1);
}

bool IsAlnum(unsigned char letter) {
  return std::isalnum(letter) != 0 || letter == '_' || letter > 127;
}

// Whatever follows the operator index; empty where that is only white space.
std::string_view DelimiterOf(std::string_view line) {
  double index = 0;
  const auto* begin = std::from_chars(line.begin(), line.end(), index).ptr;
  begin = std::find_if_not(begin, line.end(), IsAlnum);
  return Trim({begin, std::find_if(begin, line.end(), IsAlnum)});
}

template <typename Number>
std::optional<Number> TryParse(std::string_view field) {
  if (field.starts_with('+')) field.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(field.begin(), field.end(), number);
  if (error == std::errc() && end == field.end()) return number;
  if constexpr (std::is_integral_v<Number>) {  // Spreadsheets write 3 as 3.0, and 1000 as 1E+03.
    const double real = TryParse<double>(field).value_or(-1);
    if (real >= 0 && real < 0x1p31 && real == std::floor(real)) return static_cast<Number>(real);
  }
  return std::nullopt;
}

template <typename Number>
Number Parse(std::string_view field, std::string_view what) {
  const std::optional<Number> number = TryParse<Number>(field);
  if (!number || (std::is_integral_v<Number> && field.starts_with('-'))) {
    Fail("expected {}, found '{:.40}'", what, field);
  }
  return *number;
}

// Spreadsheets quote fields and pad short rows with empty ones.
void Split(std::string_view line, std::string_view delimiter,
           std::vector<std::string_view>& fields) {
  fields.clear();
  bool after_gap = false;
  const auto blank = [](char letter) { return letter == ' ' || letter == '\t'; };
  while (!line.empty()) {
    const size_t end = delimiter.empty() ? std::ranges::find_if(line, blank) - line.begin()
                                         : std::min(line.find(delimiter), line.size());
    if (const std::string_view field = Trim(line.substr(0, end)); !field.empty()) {
      if (after_gap && TryParse<int>(fields[0])) Fail("field {} is empty", fields.size() + 1);
      fields.push_back(field);
    } else {
      after_gap = !delimiter.empty() && !fields.empty();
    }
    line.remove_prefix(std::min(line.size(), end + std::max<size_t>(delimiter.size(), 1)));
    if (fields.size() > limits::kMaxLinearBins + 64) {
      Fail("more bins than the limit of {}", limits::kMaxLinearBins);
    }
  }
}

std::string Unescape(std::string_view field) {
  if (field == "%") return "";
  std::string name;
  for (size_t i = 0; i < field.size(); ++i) {
    const std::string_view digits = field.substr(i + 1, 2);
    unsigned char byte = 0;
    if (field[i] == '%' && digits.size() == 2 &&
        std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end() &&
        !IsAlnum(byte)) {
      name += static_cast<char>(byte);
      i += 2;
    } else {
      name += field[i];
    }
  }
  return name;
}

// How many fields the blob's name takes. Caffe2's observers write a space in a name as it is, so
// the name ends where two numbers begin and the rest of the line adds up.
size_t NameLength(Fields fields) {
  const auto range_at = [&](size_t i) {
    return i + 1 < fields.size() && TryParse<double>(fields[i]) && TryParse<double>(fields[i + 1]);
  };
  const auto adds_up = [&](size_t i) {
    return i + 2 == fields.size() || TryParse<size_t>(fields[i + 2]) == fields.size() - i - 3;
  };
  size_t length = 1;
  while (length < fields.size() && !TryParse<double>(fields[length])) ++length;
  if (!range_at(length)) return 1;
  const bool ends_in_number = !adds_up(length) && range_at(length + 1) && adds_up(length + 1) &&
                              TryParse<uint32_t>(fields[length]) && length + 3 < fields.size();
  return ends_in_number ? length + 1 : length;
}

double ParseEnd(std::string_view field, std::string_view what) {
  const auto value = Parse<double>(field, what);
  return std::abs(value) <= FLT_MAX ? static_cast<float>(value)
         : std::isfinite(value)     ? std::copysign(FLT_MAX, value)
                                    : value;
}

LinearBins ParseBins(Fields fields) {
  if (fields.size() < 2) Fail("the line ends before its min and max");
  LinearBins bins{ParseEnd(fields[0], "the min"), ParseEnd(fields[1], "the max"), {}};
  const auto huge = static_cast<float>(kTextHuge);
  if (bins.min > bins.max && std::isfinite(bins.min - bins.max) && bins.min < huge) {
    Fail("the min {} is above the max {}", fields[0], fields[1]);
  }
  if (fields.size() == 2) return bins;

  if (bins.min == -huge) bins.min = -HUGE_VAL;
  if (bins.max == huge) bins.max = HUGE_VAL;
  const auto nbins = Parse<int64_t>(fields[2], "the number of bins");
  CheckBinCount(nbins);
  const Fields counts = fields.subspan(3);
  if (std::ssize(counts) != nbins) {
    Fail("the line announces {} bins and holds {}", nbins, counts.size());
  }
  bins.counts.reserve(counts.size());
  for (const std::string_view count : counts)
    bins.counts.push_back(Parse<uint64_t>(count, "a count"));
  return bins;
}

// Tells a title from a first line whose index is damaged, whatever the delimiter.
bool EndsLikeARecord(std::string_view line) {
  constexpr std::string_view kBreaks = " \t,;|";  // Not the slashes and colons of a date.
  for (int numbers = 0; numbers < 2; ++numbers) {
    const size_t start = line.find_last_of(kBreaks) + 1;
    if (start == 0 || !TryParse<double>(Trim(line.substr(start)))) return false;
    line = line.substr(0, line.find_last_not_of(kBreaks, start - 1) + 1);
  }
  return true;
}

class TextParser {
 public:
  explicit TextParser(Dump& dump) : dump_(dump) {}

  void ParseLine(std::string_view line, int number) {
    if (line.size() > limits::kMaxLineBytes) {
      Fail("the line is longer than the limit of {} bytes", limits::kMaxLineBytes);
    }
    if (line.find('\0') != kNowhere) Fail("not UTF-8 text; it may be UTF-16, or binary");
    line = Trim(line);
    if (line.starts_with('#') || std::ranges::none_of(line, IsAlnum)) return;
    const std::string_view delimiter = DelimiterOf(line);
    Split(line, delimiter, fields_);
    if (dump_.tensors.empty() && !TryParse<int>(fields_[0]) && !EndsLikeARecord(line)) return;
    ParseRecord(fields_, delimiter.empty() ? " " : delimiter).line = number;
  }

 private:
  TensorRecord& ParseRecord(Fields fields, std::string_view delimiter) {
    TensorRecord tensor;
    tensor.op_index = Parse<int>(fields[0], "an operator index");
    if (fields.size() < 5) Fail("the line has {} fields, too few for a dump", fields.size());
    const bool old_layout = TryParse<int>(fields[1]).has_value();
    if (!old_layout && fields[1] != kUnknownType) tensor.op_type = Unescape(fields[1]);
    fields = fields.subspan(old_layout ? 1 : 2);
    tensor.output_index = Parse<int>(fields[0], "an output index");
    fields = fields.subspan(1);

    const size_t name_length = NameLength(fields);
    tensor.key.blob = Unescape(fmt::to_string(fmt::join(fields.first(name_length), delimiter)));
    tensor.key.write = ++writes_[tensor.key.blob];

    const LinearBins bins = ParseBins(fields.subspan(name_length));
    if (dump_.tensors.empty()) dump_.ranges_only = bins.counts.empty();
    if (dump_.ranges_only != bins.counts.empty()) {
      Fail("the line has {}bins, unlike those before it", bins.counts.empty() ? "no " : "");
    }
    if (!dump_.tensors.empty()) {
      const TensorRecord& last = dump_.tensors.back();
      if (std::pair(tensor.op_index, tensor.output_index) <=
          std::pair(last.op_index, last.output_index)) {
        Fail("operator {} output {} is out of order, as in joined dumps or a column-max file",
             tensor.op_index, tensor.output_index);
      }
    }
    tensor.histogram = FromLinearBins(bins);
    return dump_.tensors.emplace_back(std::move(tensor));
  }

  Dump& dump_;
  std::map<std::string, int> writes_;
  std::vector<std::string_view> fields_;
};

}  // namespace

Dump ParseText(std::string_view text, const std::string& source) {
  Dump dump{.source = source};
  TextParser parser(dump);
  int number = 0;
  try {
    while (!text.empty()) {
      const size_t end =
          std::ranges::find_if(text, [](char c) { return c == '\n' || c == '\r'; }) - text.begin();
      parser.ParseLine(text.substr(0, end), ++number);
      text.remove_prefix(end);
      text.remove_prefix(text.starts_with("\r\n") ? 2 : !text.empty());
    }
    if (dump.tensors.empty()) Fail("no line describes a tensor");
  } catch (const Error& error) {
    Fail("{}:{}: {}", source, std::max(number, 1), error.what());
  }
  return dump;
}

}  // namespace quantscope
