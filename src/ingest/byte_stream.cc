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
#include "base/time.h"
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

// Its function gives the bytes that follow, and none at the end.
class FunctionStream : public ByteStream {
 public:
  explicit FunctionStream(std::function<size_t(uint64_t offset, std::span<char>)> read) : read_(std::move(read)) {}
  size_t Read(std::span<char> buffer) override {
    size_t filled = 0;
    for (size_t count = 1; count > 0 && filled < buffer.size(); filled += count) {
      count = read_(offset_, buffer.subspan(filled));
      offset_ += count;
    }
    return filled;
  }

 private:
  std::function<size_t(uint64_t offset, std::span<char>)> read_;
  uint64_t offset_ = 0;
};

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

class InputFile::Descriptor {
 public:
  // Takes over the result of a call that opens a file.
  Descriptor(int descriptor, std::string name, ErrorKind failure) : descriptor_(descriptor), name_(std::move(name)) {
    if (descriptor_ < 0) Fail(failure, "open");
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() { close(descriptor_); }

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

InputFile InputFile::Open(const std::filesystem::path& path, OnRead on_read) {
  const std::string name = path == "-" ? "standard input" : path.string();
  const int descriptor =
      path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_RDONLY | O_CLOEXEC);
  InputFile file;
  file.descriptor_ = std::make_shared<const Descriptor>(descriptor, name, ErrorKind::kBadInput);
  struct stat status = {};
  file.descriptor_->Do("examine", [&](int opened) { return fstat(opened, &status); });
  if (!S_ISREG(status.st_mode)) {
    FunctionStream pipe([&](uint64_t offset, std::span<char> buffer) {
      if (on_read) on_read(offset, 0);
      return file.descriptor_->Do("read", [&](int opened) { return read(opened, buffer.data(), buffer.size()); });
    });
    return CopyOf(pipe, on_read);
  }
  file.begin_ = std::clamp<off_t>(lseek(descriptor, 0, SEEK_CUR), 0, status.st_size);
  file.size_ = status.st_size - file.begin_;
  file.modified_ms_ = status.st_mtim.tv_sec * kSecondMs + status.st_mtim.tv_nsec / kMillisecondNs;
  file.on_read_ = std::move(on_read);
  return file;
}

InputFile InputFile::CopyOf(ByteStream& bytes, OnRead on_read) {
  std::string path = std::filesystem::temp_directory_path() / "kiln-input-XXXXXX";
  const int descriptor = mkostemp(path.data(), O_CLOEXEC);
  InputFile copy;
  copy.descriptor_ = std::make_shared<const Descriptor>(descriptor, path, ErrorKind::kUnavailable);
  copy.on_read_ = std::move(on_read);
  unlink(path.c_str());
  std::string buffer(kBufferBytes, '\0');
  for (size_t count = buffer.size(); count == buffer.size(); copy.size_ += count) {
    count = bytes.Read(buffer);
    for (size_t done = 0; done < count;) {
      done += copy.descriptor_->Do("write", [&](int file) { return write(file, &buffer[done], count - done); });
    }
  }
  return copy;
}

size_t InputFile::ReadAt(uint64_t offset, std::span<char> buffer) const {
  const size_t wanted = std::min<uint64_t>(buffer.size(), size_ - std::min(offset, size_));
  for (size_t filled = 0; filled < wanted;) {
    const size_t count = descriptor_->Do("read", [&](int file) {
      return pread(file, &buffer[filled], wanted - filled, static_cast<off_t>(begin_ + offset + filled));
    });
    if (count == 0) throw Error(ErrorKind::kUnavailable, "the file shrank while it was being read");
    filled += count;
  }
  if (on_read_) on_read_(offset + wanted, size_);
  return wanted;
}

Input InputFile::input() const {
  return [*this] { return std::make_unique<FunctionStream>(std::bind_front(&InputFile::ReadAt, *this)); };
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
