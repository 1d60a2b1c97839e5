#include "calibrate/samples/array_file.h"

#include <zip.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "quant/fail.h"

namespace quantscope {
namespace {

namespace fs = std::filesystem;

ByteStream OpenMember(const std::shared_ptr<zip_t>& archive, zip_uint64_t index) {
  // The deleter keeps the archive open for as long as the member is.
  const std::shared_ptr<zip_file_t> member(zip_fopen_index(archive.get(), index, 0),
                                           [archive](zip_file_t* file) {
                                             if (file != nullptr) zip_fclose(file);
                                           });
  const std::string failure = member ? "" : zip_strerror(archive.get());
  return [member, failure](char* destination, size_t size) -> size_t {
    const zip_int64_t got = member ? zip_fread(member.get(), destination, size) : -1;
    if (got < 0) Fail("it cannot be read: {}", member ? zip_file_strerror(member.get()) : failure);
    return got;
  };
}

ArrayFile OpenArchive(const fs::path& path) {
  zip_t* opened = zip_open(path.c_str(), ZIP_RDONLY, nullptr);
  if (opened == nullptr) Fail("{}: not a NumPy .npy or .npz file, or cut off", path.string());
  const std::shared_ptr<zip_t> archive(opened, zip_discard);
  ArrayFile file{.is_archive = true};
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive.get(), i, 0, &entry) != 0) {
      Fail("{}: {}", path.string(), zip_strerror(archive.get()));
    }
    std::string_view name = entry.name;
    if (!name.ends_with(".npy") || name.starts_with("__MACOSX/")) continue;
    name.remove_suffix(4);
    file.arrays.try_emplace(std::string(name), OpenMember(archive, i), entry.size,
                            fmt::format("{}, array '{}'", path.string(), name));
  }
  if (file.arrays.empty()) Fail("{}: the archive holds no array", path.string());
  return file;
}

}  // namespace

ArrayFile OpenArrays(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  std::FILE* opened = error ? nullptr : std::fopen(path.c_str(), "rbe");
  if (opened == nullptr) {
    if (!error) error.assign(errno, std::generic_category());
    Fail("cannot read {}: {}", path.string(), error.message());
  }
  const std::shared_ptr<std::FILE> stream(opened, [](std::FILE* file) { std::fclose(file); });
  if (std::ungetc(std::fgetc(opened), opened) != 0x93) return OpenArchive(path);
  ArrayFile file;
  file.arrays.try_emplace(
      path.stem().string(),
      [stream](char* destination, size_t count) {
        return std::fread(destination, 1, count, stream.get());
      },
      size, path.string());
  return file;
}

}  // namespace quantscope
