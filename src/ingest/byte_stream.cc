#include "ingest/byte_stream.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "ingest/limits.h"

namespace kiln::ingest {
namespace {

constexpr size_t kBufferBytes = 64 << 10;

class MemoryStream : public ByteStream {
 public:
  explicit MemoryStream(std::string_view bytes) : rest_(bytes) {}
  size_t Read(std::span<char> buffer) override {
    const size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view rest_;
};

class File {
 public:
  // Takes over the result of a call that opens a file.
  File(int descriptor, std::string name, ErrorKind failure) : descriptor_(descriptor), name_(std::move(name)) {
    if (descriptor_ < 0) Fail(failure, "open");
  }
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() { close(descriptor_); }

  // Repeats `call(descriptor)` while a signal interrupts it.
  template <typename Call>
  size_t Do(std::string_view verb, Call call) const {
    ssize_t result = 0;
    while ((result = call(descriptor_)) < 0) {
      if (errno != EINTR) Fail(errno == EISDIR ? ErrorKind::kBadInput : ErrorKind::kUnavailable, verb);
    }
    return result;
  }

 private:
  [[noreturn]] void Fail(ErrorKind kind, std::string_view verb) const {
    throw Error(kind, fmt::format("cannot {} {}: {}", verb, name_, std::generic_category().message(errno)));
  }

  int descriptor_;
  std::string name_;
};

class FileStream : public ByteStream {
 public:
  FileStream(std::shared_ptr<const File> file, off_t begin, off_t end)
      : file_(std::move(file)), offset_(begin), end_(end) {}
  size_t Read(std::span<char> buffer) override {
    size_t filled = 0;
    while (filled < buffer.size() && offset_ < end_) {
      const size_t wanted = std::min<size_t>(buffer.size() - filled, end_ - offset_);
      const size_t count = file_->Do("read", [&](int file) { return pread(file, &buffer[filled], wanted, offset_); });
      if (count == 0) throw Error(ErrorKind::kUnavailable, "the file shrank while it was being read");
      filled += count;
      offset_ += static_cast<off_t>(count);
    }
    return filled;
  }

 private:
  std::shared_ptr<const File> file_;
  off_t offset_;
  off_t end_;
};

Input Spool(const File& pipe) {
  std::string path = std::filesystem::temp_directory_path() / "kiln-input-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  const auto copy = std::make_shared<const File>(descriptor, path, ErrorKind::kUnavailable);
  unlink(path.c_str());
  std::string buffer(kBufferBytes, '\0');
  off_t size = 0;
  while (const size_t count = pipe.Do("read", [&](int file) { return read(file, buffer.data(), buffer.size()); })) {
    for (size_t done = 0; done < count;) {
      done += copy->Do("write", [&](int file) { return write(file, &buffer[done], count - done); });
    }
    size += static_cast<off_t>(count);
  }
  return [=] { return std::make_unique<FileStream>(copy, 0, size); };
}

// Reads members that follow one another, as `cat a.gz b.gz` makes them.
class GunzipStream : public ByteStream {
 public:
  explicit GunzipStream(std::unique_ptr<ByteStream> compressed) : compressed_(std::move(compressed)) {
    constexpr int kGzipWrapper = 16;
    KILN_CHECK(inflateInit2(&zlib_, MAX_WBITS + kGzipWrapper) == Z_OK);
  }
  GunzipStream(const GunzipStream&) = delete;
  GunzipStream& operator=(const GunzipStream&) = delete;
  ~GunzipStream() override { inflateEnd(&zlib_); }

  size_t Read(std::span<char> buffer) override {
    zlib_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    zlib_.avail_out = buffer.size();
    while (zlib_.avail_out > 0) {
      if (zlib_.avail_in == 0) {
        zlib_.next_in = reinterpret_cast<Bytef*>(input_.data());
        zlib_.avail_in = compressed_->Read(input_);
        if (zlib_.avail_in == 0 && between_members_) break;
      }
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      if (status == Z_BUF_ERROR) throw Error(ErrorKind::kBadInput, "the gzip data is cut short");
      if (status != Z_OK && status != Z_STREAM_END) {
        throw Error(ErrorKind::kBadInput,
                    fmt::format("the gzip data is damaged: {}", zlib_.msg ? zlib_.msg : zError(status)));
      }
      between_members_ = status == Z_STREAM_END;
      if (between_members_) inflateReset(&zlib_);
    }
    return buffer.size() - zlib_.avail_out;
  }

 private:
  std::unique_ptr<ByteStream> compressed_;
  std::array<char, kBufferBytes> input_;
  z_stream zlib_ = {};
  bool between_members_ = false;
};

}  // namespace

Input MemoryInput(std::string_view bytes) {
  return [bytes] { return std::make_unique<MemoryStream>(bytes); };
}

Input FileInput(const std::filesystem::path& path) {
  const std::string name = path == "-" ? "standard input" : path.string();
  const int descriptor =
      path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  const auto file = std::make_shared<const File>(descriptor, name, ErrorKind::kBadInput);
  struct stat status = {};
  file->Do("examine", [&](int opened) { return fstat(opened, &status); });
  if (!S_ISREG(status.st_mode)) return Spool(*file);
  const off_t begin = lseek(descriptor, 0, SEEK_CUR);
  return [file, begin, end = status.st_size] { return std::make_unique<FileStream>(file, begin, end); };
}

bool IsGzip(const Input& input) {
  std::array<char, 2> magic = {};
  input()->Read(magic);
  return magic == std::array{'\x1f', '\x8b'};
}

Input Gunzipped(Input input) {
  return [input = std::move(input)] { return std::make_unique<GunzipStream>(input()); };
}

std::string_view PlainBody(std::string_view body, uint64_t decoded_bytes_max, std::string& storage) {
  if (const Input input = MemoryInput(body); IsGzip(input)) {
    GunzipStream stream(input());
    size_t size = 0;
    do {
      storage.resize(size + kBufferBytes);
      size += stream.Read(std::span(storage).subspan(size));
    } while (size == storage.size() && size <= decoded_bytes_max);
    body = std::string_view(storage).substr(0, size);
  }
  if (body.size() > decoded_bytes_max) FailDecodedLimit(decoded_bytes_max);
  return body;
}

uint64_t CountBytes(const Input& input, uint64_t limit) {
  const std::unique_ptr<ByteStream> stream = input();
  std::string buffer(kBufferBytes, '\0');
  uint64_t total = 0;
  for (size_t count = buffer.size(); count == buffer.size() && total <= limit; total += count) {
    count = stream->Read(buffer);
  }
  return total;
}

}  // namespace kiln::ingest
