#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "ingest/byte_stream.h"

namespace kiln::ingest {

// A window that slides over a text. It gives UTF-16 and UTF-32 as UTF-8, drops a leading byte-order mark, and ends
// lines with LF whether they came with LF, CRLF or CR. Bytes that are not valid in their encoding stay invalid.
class TextReader {
 public:
  // This many bytes can be read past the end of the window, as simdjson needs.
  static constexpr size_t kPaddingBytes = 64;

  explicit TextReader(const Input& input);

  // Valid until Extend is called.
  std::string_view window() const { return {buffer_.data() + begin_, end_ - begin_}; }
  void Consume(size_t bytes) { begin_ += bytes; }
  // Adds text at the window's end; a long window is about doubled. False at the end of the input.
  bool Extend();
  // Extends the window to at least `bytes`, or to the end of the input.
  std::string_view Peek(size_t bytes);
  // Consumes the rest of the line, with its LF.
  void SkipLine();

 private:
  void Transcode();
  void NormalizeLineEnds(size_t from);

  std::unique_ptr<ByteStream> stream_;
  size_t unit_bytes_ = 1;
  bool big_endian_ = false;
  std::string raw_;  // Code units that wait to be transcoded.
  bool ended_ = false;
  bool after_cr_ = false;

  std::string buffer_;
  size_t begin_ = 0;
  size_t end_ = 0;
};

}  // namespace kiln::ingest
