#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace kiln {

// Another program, run without a shell. It is killed when this object, or the thread that made it, ends.
// Not thread-safe.
class ChildProcess {
 public:
  struct Options {
    std::vector<std::string> environment;  // "NAME=value", on top of this process's own.
    std::filesystem::path input = "/dev/null";
    // Files for standard output and standard error. An empty path captures the stream.
    std::filesystem::path output;
    std::filesystem::path errors;
  };

  // `arguments[0]` is a path, or a name on PATH. Throws kUnavailable if it cannot be run.
  explicit ChildProcess(const std::vector<std::string>& arguments);
  ChildProcess(const std::vector<std::string>& arguments, const Options& options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  pid_t pid() const { return pid_; }
  bool Running();
  // Does nothing once the process has been seen to end.
  void Signal(int signal);
  // The exit status, or 128 plus the number of the signal that ended it.
  int Wait();

  // All that it has written so far.
  std::string Output() const;
  std::string Errors() const;

 private:
  // Closes its file.
  struct Descriptor {
    explicit Descriptor(int opened) : number(opened) {}
    Descriptor(const Descriptor&) = delete;
    Descriptor& operator=(const Descriptor&) = delete;
    ~Descriptor();
    int number;
  };
  void Reap(int wait_flags);

  Descriptor output_;
  Descriptor errors_;
  pid_t pid_ = 0;
  std::optional<int> status_;
};

// A TCP port on 127.0.0.1 for a server that cannot say which one it chose, or must come back on the same. Until this
// process ends, the system gives it only to those who ask for it by number with SO_REUSEADDR, as servers do.
uint16_t FreeLoopbackPort();

}  // namespace kiln
