#include "ingest/text_reader.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "ingest/text.h"

namespace kiln::ingest {
namespace {

constexpr size_t kReadBytes = 32 << 10;

// A lone surrogate is written like any other code, which no check of UTF-8 lets pass.
char* PutUtf8(uint32_t code, char* out) {
  if (code < 0x80 || code > 0x10ffff) {
    *out++ = static_cast<char>(code < 0x80 ? code : 0xff);
    return out;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  *out++ = static_cast<char>((0xff80 >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) *out++ = static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3f));
  return out;
}

}  // namespace

TextReader::TextReader(const Input& input) : stream_(input()) {
  // Without a mark, the zero bytes of the first characters tell, since those are ASCII in any event file.
  std::array<char, 4> head = {1, 1, 1, 1};
  input()->Read(head);
  const std::string_view start(head.data(), head.size());
  big_endian_ = head[0] == 0 || start.starts_with("\xfe\xff");
  if (big_endian_ || head[1] == 0 || start.starts_with("\xff\xfe")) {
    unit_bytes_ = head[big_endian_ ? 0 : 2] == 0 && head[big_endian_ ? 1 : 3] == 0 ? 4 : 2;
  }
  if (start == std::string_view("\0\0\0\0", 4)) unit_bytes_ = 1;  // A hole, as truncating an open log leaves.
  if (Peek(kByteOrderMark.size()).starts_with(kByteOrderMark)) Consume(kByteOrderMark.size());
}

bool TextReader::Extend() {
  if (ended_) return false;
  const size_t kept = end_ - begin_;
  std::memmove(buffer_.data(), buffer_.data() + begin_, kept);
  begin_ = 0;
  end_ = kept;

  const size_t wanted = std::max(kReadBytes, kept);
  const size_t room = unit_bytes_ == 1 ? wanted : 2 * (wanted + raw_.size());
  buffer_.resize(std::max(buffer_.size(), kept + room + kPaddingBytes));
  if (unit_bytes_ == 1) {
    end_ += stream_->Read({&buffer_[kept], wanted});
    ended_ = end_ - kept < wanted;
  } else {
    const size_t held = raw_.size();
    raw_.resize(held + wanted);
    raw_.resize(held + stream_->Read({&raw_[held], wanted}));
    ended_ = raw_.size() < held + wanted;
    Transcode();
  }
  NormalizeLineEnds(kept);
  return end_ > kept || !ended_;
}

void TextReader::Transcode() {
  const auto unit_at = [&](size_t at) {
    uint32_t unit = 0;
    for (size_t i = 0; i < unit_bytes_; ++i) {
      unit = unit << 8 | static_cast<uint8_t>(raw_[at + (big_endian_ ? i : unit_bytes_ - 1 - i)]);
    }
    return unit;
  };
  char* out = &buffer_[end_];
  size_t at = 0;
  for (; at + unit_bytes_ <= raw_.size(); at += unit_bytes_) {
    uint32_t code = unit_at(at);
    if (code >> 10 == 0xd800 >> 10) {
      const bool has_next = at + 2 * unit_bytes_ <= raw_.size();
      if (!has_next && !ended_) break;
      if (has_next && unit_at(at + unit_bytes_) >> 10 == 0xdc00 >> 10) {
        at += unit_bytes_;
        code = 0x10000 + ((code & 0x3ff) << 10) + (unit_at(at) & 0x3ff);
      }
    }
    out = PutUtf8(code, out);
  }
  raw_.erase(0, at);
  if (ended_ && !raw_.empty()) *out++ = '\xff';  // Half a character.
  end_ = out - buffer_.data();
}

void TextReader::NormalizeLineEnds(size_t from) {
  if (!after_cr_ && std::memchr(&buffer_[from], '\r', end_ - from) == nullptr) return;
  size_t out = from;
  for (size_t i = from; i < end_; ++i) {
    const char c = buffer_[i];
    if (c != '\n' || !after_cr_) buffer_[out++] = c == '\r' ? '\n' : c;
    after_cr_ = c == '\r';
  }
  end_ = out;
}

std::string_view TextReader::Peek(size_t bytes) {
  while (window().size() < bytes && Extend()) {
  }
  return window();
}

void TextReader::SkipLine() {
  do {
    const size_t end = window().find('\n');
    if (end != std::string_view::npos) return Consume(end + 1);
    Consume(window().size());
  } while (Extend());
}

}  // namespace kiln::ingest
