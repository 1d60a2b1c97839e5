#include <fmt/compile.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cfloat>

#include "quant/fail.h"
#include "quant/linear_bins.h"
#include "quant/nearest_float.h"
#include "quant/text_format.h"

namespace quantscope {
namespace {

// Keeps a name one field for every reader, and plain text for a spreadsheet, by writing the bytes
// that would spoil that as %XX.
std::string Field(std::string_view name, std::string_view delimiter) {
  if (name.empty()) return "%";
  std::string field;
  for (size_t i = 0; i < name.size(); ++i) {
    const auto byte = static_cast<unsigned char>(name[i]);
    const bool reads_as_escape =
        byte == '%' &&
        (name.size() == 1 ||
         (i + 1 < name.size() && std::isxdigit(static_cast<unsigned char>(name[i + 1]))));
    const bool starts_formula =
        i == 0 && (byte == '=' || byte == '+' || byte == '-' || byte == '@');
    if (byte <= ' ' || byte == '"' || reads_as_escape || starts_formula ||
        delimiter.find(name[i]) != std::string_view::npos) {
      field += fmt::format("%{:02X}", byte);
    } else {
      field += name[i];
    }
  }
  return field;
}

// The shortest text that reads back as the same value, within what a float reader accepts.
std::string Number(double value) {
  if (std::isinf(value)) return fmt::format("{:g}", std::copysign(kTextHuge, value));
  const double bounded = std::clamp<double>(value, -FLT_MAX, FLT_MAX);
  const auto narrow = static_cast<float>(bounded);
  return narrow == bounded ? fmt::to_string(narrow) : fmt::to_string(bounded);
}

std::string Heading(const TensorRecord& tensor, std::string_view delimiter) {
  // The old layout gives no operator type, and readers tell the layouts apart by a word here.
  const auto first = static_cast<unsigned char>(tensor.op_type[0]);
  const bool is_word = std::isalpha(first) != 0 || first == '_' || first > 127;
  const std::string type = is_word ? Field(tensor.op_type, delimiter) : std::string(kUnknownType);
  return fmt::format("{1}{0}{2}{0}{3}{0}{4}", delimiter, tensor.op_index, type, tensor.output_index,
                     Field(tensor.key.blob, delimiter));
}

void AppendRange(const Histogram& histogram, std::string_view delimiter, std::string& text) {
  text += fmt::format("{0}{1}{0}{2}", delimiter, Number(histogram.min()), Number(histogram.max()));
}

void AppendBins(const Histogram& histogram, const TextOptions& options, std::string& text) {
  fmt::memory_buffer buffer;
  const auto append = [&](uint64_t number) {
    fmt::format_to(fmt::appender(buffer), FMT_COMPILE("{}{}"), options.delimiter, number);
  };
  append(options.nbins);
  for (const uint64_t count : ToLinearBins(histogram, options.nbins).counts) append(count);
  text.append(buffer.data(), buffer.size());
}

}  // namespace

void TextOptions::Validate() const {
  CheckBinCount(nbins);
  if (delimiter.empty() || delimiter.size() > 8 ||
      delimiter.find_first_not_of(" \t,;:|/\\~!@$^&*=") != std::string::npos) {
    Fail(R"(the delimiter is '{}'; allowed are one to eight of space, tab and ,;:|/\~!@$^&*=)",
         delimiter);
  }
}

std::string FormatText(const Dump& dump, const TextOptions& options) {
  options.Validate();
  std::string text;
  for (const TensorRecord& tensor : dump.tensors) {
    if (tensor.is_input()) continue;
    text += Heading(tensor, options.delimiter);
    AppendRange(tensor.histogram, options.delimiter, text);
    if (!dump.ranges_only) AppendBins(tensor.histogram, options, text);
    text += '\n';
  }
  return text;
}

std::string FormatColumns(const Dump& dump, const TextOptions& options) {
  options.Validate();
  std::string text;
  for (const TensorRecord& tensor : dump.tensors) {
    for (size_t column = 0; column < tensor.channels.size(); ++column) {
      text += fmt::format("{1}{0}{2}{0}{3}{0}{4}", options.delimiter, tensor.op_index,
                          tensor.output_index, Field(tensor.key.blob, options.delimiter), column);
      AppendRange(tensor.channels[column], options.delimiter, text);
      AppendBins(tensor.channels[column], options, text);
      text += '\n';
    }
  }
  return text;
}

std::string FormatQparams(const Dump& dump, std::span<const QuantParams> params) {
  std::string text;
  for (size_t i = 0; i < dump.tensors.size(); ++i) {
    if (dump.tensors[i].is_input()) continue;
    const QuantParams& chosen = params[i];
    text += fmt::format("{} {} {} {} {} {}\n", Heading(dump.tensors[i], " "),
                        NearestFloat(chosen.min()), NearestFloat(chosen.max()), chosen.scale,
                        chosen.zero_point, chosen.bits);
  }
  return text;
}

}  // namespace quantscope
