#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/env.h"

namespace kiln::objects {

// An object being written front to back. Nothing shows under its key before Finish. Not thread-safe.
class ObjectWriter {
 public:
  virtual ~ObjectWriter() = default;
  virtual void Append(std::string_view bytes) = 0;
  // On return the object survives power loss.
  virtual void Finish() = 0;
};

// Immutable files under keys such as `a/b/c.parquet`, in a folder or a bucket. Thread-safe.
// A failure throws kUnavailable within seconds, naming the object and the cause.
class ObjectStore {
 public:
  virtual ~ObjectStore() = default;

  // The object's path or URL, for messages. It holds no secret.
  virtual std::string NameOf(std::string_view key) const = 0;
  // Set if the object is a file of the store's Env.
  virtual std::optional<std::filesystem::path> PathOf(std::string_view key) const = 0;

  virtual std::unique_ptr<ObjectWriter> Create(std::string_view key) = 0;
  // One ranged request. Throws kCorrupt, naming the object, if it is missing or ends too soon.
  virtual std::string Read(std::string_view key, uint64_t offset, uint64_t bytes) = 0;
  // Empty if there is no such object.
  virtual std::optional<uint64_t> SizeOf(std::string_view key) = 0;
  // Durably, with whatever an unfinished writer left. The object need not exist.
  virtual void Remove(std::string_view key) = 0;

  // These three are for small objects that several processes use. Each takes effect whole or not at all; a write that
  // throws may have taken effect, or may yet.
  virtual void Put(std::string_view key, std::string_view bytes) = 0;
  // False if the key is taken, which may be by this very call, if an answer was lost: read the object to tell.
  virtual bool CreateIfAbsent(std::string_view key, std::string_view bytes) = 0;
  // Empty if there is no such object.
  virtual std::optional<std::string> ReadWhole(std::string_view key) = 0;

  // The keys of the objects that lie `depth` folders below `folder`, sorted. What unfinished writers left may be among
  // them, with a name that starts with a dot.
  virtual std::vector<std::string> List(std::string_view folder, size_t depth) = 0;
};

// Tries CreateIfAbsent on a key under `probes/`. Throws kBadInput if the store lets it replace an object.
void RequireCreateIfAbsent(ObjectStore& store);

// The one spelling of a folder (absolute) or of `s3://bucket/prefix?options`. Throws kBadInput if it is neither, or if
// it holds a secret.
std::string CanonicalLocation(std::string_view location);

// Touches neither disk nor network. Borrows `env`. Throws kBadInput as CanonicalLocation does.
std::unique_ptr<ObjectStore> OpenObjectStore(Env& env, std::string_view location);

}  // namespace kiln::objects
