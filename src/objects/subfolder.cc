#include "objects/subfolder.h"

namespace kiln::objects {
namespace {

class Subfolder : public ObjectStore {
 public:
  Subfolder(ObjectStore& store, const std::string& folder) : store_(store), prefix_(folder + '/') {}

  std::string NameOf(std::string_view key) const override { return store_.NameOf(Full(key)); }
  std::optional<std::filesystem::path> PathOf(std::string_view key) const override { return store_.PathOf(Full(key)); }
  std::unique_ptr<ObjectWriter> Create(std::string_view key) override { return store_.Create(Full(key)); }
  std::string Read(std::string_view key, uint64_t offset, uint64_t bytes) override {
    return store_.Read(Full(key), offset, bytes);
  }
  std::optional<uint64_t> SizeOf(std::string_view key) override { return store_.SizeOf(Full(key)); }
  void Remove(std::string_view key) override { store_.Remove(Full(key)); }
  void Put(std::string_view key, std::string_view bytes) override { store_.Put(Full(key), bytes); }
  bool CreateIfAbsent(std::string_view key, std::string_view bytes) override {
    return store_.CreateIfAbsent(Full(key), bytes);
  }
  std::optional<std::string> ReadWhole(std::string_view key) override { return store_.ReadWhole(Full(key)); }

  std::vector<std::string> List(std::string_view folder, size_t depth) override {
    std::vector<std::string> keys =
        store_.List(folder.empty() ? prefix_.substr(0, prefix_.size() - 1) : Full(folder), depth);
    for (std::string& key : keys) key.erase(0, prefix_.size());
    return keys;
  }

 private:
  std::string Full(std::string_view key) const { return prefix_ + std::string(key); }

  ObjectStore& store_;
  const std::string prefix_;
};

}  // namespace

std::unique_ptr<ObjectStore> OpenSubfolder(ObjectStore& store, const std::string& folder) {
  return std::make_unique<Subfolder>(store, folder);
}

}  // namespace kiln::objects
