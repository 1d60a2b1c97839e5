#include "calibrate/samples/npy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "quant/fail.h"
#include "quant/limits.h"

namespace quantscope {
namespace {

static_assert(std::endian::native == std::endian::little);

void Skip(std::string_view& text, std::string_view letters) {
  text.remove_prefix(std::min(text.find_first_not_of(letters), text.size()));
}

// The text from the key's value onwards.
std::string_view ValueOf(std::string_view header, std::string_view key) {
  const size_t at = header.find(key);
  if (at == std::string_view::npos) Fail("its header has no '{}'", key);
  header.remove_prefix(at + key.size());
  Skip(header, "'\" :");
  return header;
}

ElementType ParseType(std::string_view code) {
  using enum ElementType;
  constexpr std::pair<std::string_view, ElementType> kTypes[] = {
      {"f2", kFloat16}, {"f4", kFloat32}, {"f8", kFloat64}, {"i1", kInt8},
      {"i2", kInt16},   {"i4", kInt32},   {"i8", kInt64},   {"u1", kUInt8},
      {"u2", kUInt16},  {"u4", kUInt32},  {"u8", kUInt64},  {"b1", kUInt8}};
  for (const auto& [name, type] : kTypes) {
    if (code == name) return type;
  }
  Fail("its type {:?} is not a plain number type", code.substr(0, 16));
}

std::vector<int64_t> ParseShape(std::string_view text) {
  std::vector<int64_t> shape;
  // Python 2 wrote an L after each size.
  for (Skip(text, "( "); !text.starts_with(')'); Skip(text, "L, ")) {
    int64_t size = -1;
    text.remove_prefix(std::from_chars(text.begin(), text.end(), size).ptr - text.begin());
    if (size < 0) Fail("its header has no valid shape");
    if (shape.size() == limits::kMaxArrayRank) {
      Fail("it has more dimensions than the limit of {}", limits::kMaxArrayRank);
    }
    shape.push_back(size);
  }
  return shape;
}

}  // namespace

ArrayHeader ParseArrayHeader(std::string_view text) {
  std::string_view code = ValueOf(text, "descr");
  const bool big_endian = code.starts_with('>');
  Skip(code, "<>|=");
  code = code.substr(0, code.find_first_of("'\""));
  return {.type = ParseType(code),
          .is_bool = code == "b1",
          .big_endian = big_endian,
          .fortran_order = ValueOf(text, "fortran_order").starts_with("True"),
          .shape = ParseShape(ValueOf(text, "shape"))};
}

NpyReader::NpyReader(ByteStream stream, uint64_t size, std::string name)
    : stream_(std::move(stream)), name_(std::move(name)) {
  try {
    ReadHeader(size);
  } catch (const Error& error) {
    Fail("{}: {}", name_, error.what());
  }
}

void NpyReader::ReadHeader(uint64_t size) {
  std::array<char, 8> start{};
  if (stream_(start.data(), start.size()) != start.size() ||
      std::string_view(start.data(), 6) != "\x93NUMPY") {
    Fail("not a NumPy array");
  }
  const int version = static_cast<unsigned char>(start[6]);
  if (version < 1 || version > 3) Fail("its .npy version {} is unknown", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  ReadBytes(reinterpret_cast<char*>(&length), length_bytes);
  if (length > limits::kMaxArrayHeaderBytes) {
    Fail("its header claims {} bytes; the limit is {}", length, limits::kMaxArrayHeaderBytes);
  }
  std::string text(length, ' ');
  ReadBytes(text.data(), length);
  header_ = ParseArrayHeader(text);
  if (is_scalar()) header_.fortran_order = false;

  row_bytes_ = SizeOf(header_.type);
  for (size_t axis = 1; axis < header_.shape.size(); ++axis) {
    if (header_.shape[axis] == 0) Fail("its samples are empty");
    if (static_cast<size_t>(header_.shape[axis]) > limits::kMaxBatchBytes / row_bytes_) {
      Fail("one sample is larger than the limit of {} bytes", limits::kMaxBatchBytes);
    }
    row_bytes_ *= header_.shape[axis];
  }
  const uint64_t stored =
      (size - std::min(size, start.size() + length_bytes + length)) / row_bytes_;
  if (static_cast<uint64_t>(rows()) > stored) {
    Fail("it is cut off: it claims {} samples and holds {}", rows(), stored);
  }
  if (header_.fortran_order && rows() * row_bytes_ > limits::kMaxBatchBytes) {
    Fail("it is in Fortran order and too large to reorder; save numpy.ascontiguousarray of it");
  }
}

void NpyReader::ReadBytes(char* destination, size_t size) {
  if (stream_(destination, size) != size) Fail("it is cut off or damaged");
}

void NpyReader::Read(int64_t count, void* destination) {
  char* bytes = static_cast<char*>(destination);
  const size_t size = count * row_bytes_;
  try {
    header_.fortran_order ? GatherFortranRows(count, bytes) : ReadBytes(bytes, size);
    next_row_ += count;
    // An archive checks its checksum only on reaching the end.
    if (char past_end = 0; next_row_ == rows()) stream_(&past_end, 1);
  } catch (const Error& error) {
    Fail("{}: {}", name_, error.what());
  }
  const size_t width = SizeOf(header_.type);
  for (size_t i = 0; header_.big_endian && i < size; i += width) {
    std::reverse(bytes + i, bytes + i + width);
  }
}

void NpyReader::GatherFortranRows(int64_t count, char* destination) {
  if (whole_.empty()) {
    whole_.resize(rows() * row_bytes_);
    ReadBytes(whole_.data(), whole_.size());
  }
  const size_t width = SizeOf(header_.type);
  for (size_t element = 0; element < row_bytes_ / width; ++element) {
    // The same indices, with the first axis varying fastest.
    size_t position = 0;
    for (size_t axis = header_.shape.size() - 1, rest = element; axis > 0; --axis) {
      position = (position * header_.shape[axis]) + (rest % header_.shape[axis]);
      rest /= header_.shape[axis];
    }
    for (int64_t row = 0; row < count; ++row) {
      std::memcpy(destination + (row * row_bytes_) + (element * width),
                  &whole_[((position * rows()) + next_row_ + row) * width], width);
    }
  }
}

}  // namespace quantscope
