#include "base/process.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <string_view>
#include <system_error>

#include "base/error.h"

namespace kiln {
namespace {

[[noreturn]] void Fail(std::string_view action, int error) {
  throw Error(ErrorKind::kUnavailable, fmt::format("cannot {}: {}", action, std::generic_category().message(error)));
}

int Open(const std::filesystem::path& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, 0644);
  if (descriptor < 0) Fail("open " + path.string(), errno);
  return descriptor;
}

// A capture is a file in memory and not a pipe, so that the child never waits for a reader.
int OpenOutput(const std::filesystem::path& path) {
  if (!path.empty()) return Open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND);
  const int descriptor = memfd_create("output", MFD_CLOEXEC);
  if (descriptor < 0 || fcntl(descriptor, F_SETFL, O_APPEND) != 0) Fail("capture a program's output", errno);
  return descriptor;
}

// Goes by the file's size, since a device such as /dev/full has no end.
std::string ReadAll(int descriptor) {
  struct stat file = {};
  if (fstat(descriptor, &file) != 0) Fail("read a program's output", errno);
  std::string text(file.st_size, '\0');
  const ssize_t count = text.empty() ? 0 : pread(descriptor, text.data(), text.size(), 0);
  if (count < 0) Fail("read a program's output", errno);
  text.resize(count);
  return text;
}

std::vector<char*> Pointers(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1, nullptr);
  std::ranges::transform(strings, pointers.begin(), [](const auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

std::vector<std::string> EnvironmentWith(const std::vector<std::string>& settings) {
  std::vector<std::string> all = settings;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const std::string_view name = inherited.substr(0, inherited.find('=') + 1);
    if (std::ranges::none_of(settings, [&](const auto& setting) { return setting.starts_with(name); })) {
      all.emplace_back(inherited);
    }
  }
  return all;
}

}  // namespace

ChildProcess::Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

ChildProcess::ChildProcess(const std::vector<std::string>& arguments) : ChildProcess(arguments, Options()) {}

ChildProcess::ChildProcess(const std::vector<std::string>& arguments, const Options& options)
    : output_(OpenOutput(options.output)), errors_(OpenOutput(options.errors)) {
  KILN_CHECK(!arguments.empty());
  const Descriptor input(Open(options.input, O_RDONLY));
  const std::vector<std::string> environment = EnvironmentWith(options.environment);
  const std::vector<char*> argv = Pointers(arguments);
  const std::vector<char*> envp = Pointers(environment);

  // Carries the cause of a failed exec. A successful one closes it.
  std::array<int, 2> report;
  if (pipe2(report.data(), O_CLOEXEC) != 0) Fail("run " + arguments[0], errno);
  const Descriptor report_reader(report[0]);
  {
    const Descriptor report_writer(report[1]);
    pid_ = fork();
    if (pid_ < 0) Fail("run " + arguments[0], errno);
    if (pid_ == 0) {
      sigset_t none;
      sigemptyset(&none);
      sigprocmask(SIG_SETMASK, &none, nullptr);
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(input.number, STDIN_FILENO);
      dup2(output_.number, STDOUT_FILENO);
      dup2(errors_.number, STDERR_FILENO);
      execvpe(argv[0], argv.data(), envp.data());
      const int error = errno;
      _exit(write(report_writer.number, &error, sizeof(error)) > 0 ? 127 : 126);
    }
  }
  int error = 0;
  if (TEMP_FAILURE_RETRY(read(report_reader.number, &error, sizeof(error))) > 0) {
    Reap(0);
    Fail("run " + arguments[0], error);
  }
}

ChildProcess::~ChildProcess() {
  Signal(SIGKILL);
  Reap(0);
}

void ChildProcess::Reap(int wait_flags) {
  int status = 0;
  if (status_ || TEMP_FAILURE_RETRY(waitpid(pid_, &status, wait_flags)) == 0) return;
  status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

bool ChildProcess::Running() {
  Reap(WNOHANG);
  return !status_;
}

void ChildProcess::Signal(int signal) {
  if (!status_) kill(pid_, signal);
}

int ChildProcess::Wait() {
  Reap(0);
  return *status_;
}

std::string ChildProcess::Output() const { return ReadAll(output_.number); }
std::string ChildProcess::Errors() const { return ReadAll(errors_.number); }

uint16_t FreeLoopbackPort() {
  const int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);  // Bound for good, and never listening.
  const int enabled = 1;
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {.s_addr = htonl(INADDR_LOOPBACK)}};
  socklen_t length = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (holder < 0 || setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &enabled, sizeof(enabled)) != 0 ||
      bind(holder, generic, length) != 0 || getsockname(holder, generic, &length) != 0) {
    Fail("find a free port", errno);
  }
  return ntohs(address.sin_port);
}

}  // namespace kiln
