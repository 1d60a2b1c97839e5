// Streams rows out of a NumPy .npy array. Free of Caffe2. Failures throw Error naming the array.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "quant/element_type.h"

namespace quantscope {

struct ArrayHeader {
  ElementType type = ElementType::kFloat32;
  bool is_bool = false;
  bool big_endian = false;
  bool fortran_order = false;
  std::vector<int64_t> shape;
};

// The Python dictionary at the start of the file.
ArrayHeader ParseArrayHeader(std::string_view text);

// Reads up to `size` bytes and returns how many there were.
using ByteStream = std::function<size_t(char* destination, size_t size)>;

class NpyReader {
 public:
  // The stream holds `size` bytes.
  NpyReader(ByteStream stream, uint64_t size, std::string name);

  const std::string& name() const { return name_; }
  const ArrayHeader& header() const { return header_; }
  bool is_scalar() const { return header_.shape.empty(); }
  int64_t rows() const { return is_scalar() ? 1 : header_.shape.front(); }
  size_t row_bytes() const { return row_bytes_; }

  // The next rows, in C order and this machine's byte order.
  void Read(int64_t count, void* destination);

 private:
  void ReadHeader(uint64_t size);
  void ReadBytes(char* destination, size_t size);
  void GatherFortranRows(int64_t count, char* destination);

  ByteStream stream_;
  std::string name_;
  ArrayHeader header_;
  size_t row_bytes_ = 0;
  int64_t next_row_ = 0;
  std::vector<char> whole_;  // A Fortran-order array, whose every row is spread over the file.
};

}  // namespace quantscope
