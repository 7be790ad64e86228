#include "gpu/test_cuda.h"

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

namespace kiln::gpu {
namespace {

constexpr int kAnyCard = -1;

struct FakeObject {
  size_t bytes;
  int card;
};

std::mutex fake_mutex;
std::map<const char*, FakeObject> fake_objects;  // Handles and memory, by address.
std::set<int> broken_cards;
FakeCudaRecord fake_record;

thread_local int current_card = 0;
thread_local cudaError_t last_error = cudaSuccess;
thread_local std::optional<int>
    card_of_attribute;  // It holds only for the card in use, so the launch must follow there.

// Arguments that are not the stand-in's, such as plain RAM, suit any card.
cudaError_t Call(const char* name, std::initializer_list<const void*> arguments = {}) {
  const std::lock_guard lock(fake_mutex);
  fake_record.cards_called.insert(current_card);
  for (const void* argument : arguments) {
    auto after = fake_objects.upper_bound(static_cast<const char*>(argument));
    if (after == fake_objects.begin()) continue;
    const auto& [first, object] = *--after;
    if (argument < first + object.bytes && object.card != kAnyCard && object.card != current_card) {
      fake_record.misdirected.insert(name);
    }
  }
  return broken_cards.contains(current_card) ? last_error = cudaErrorLaunchFailure : cudaSuccess;
}

template <typename Pointer>
cudaError_t Make(cudaError_t result, Pointer* made, size_t bytes = 1, int card = current_card) {
  if (result != cudaSuccess) return result;
  *made = static_cast<Pointer>(std::calloc(bytes, 1));
  const std::lock_guard lock(fake_mutex);
  fake_objects[reinterpret_cast<const char*>(*made)] = {bytes, card};
  return result;
}

cudaError_t Drop(const char* name, void* object, const void* stream = nullptr) {
  const cudaError_t result = Call(name, {object, stream});
  const std::lock_guard lock(fake_mutex);
  fake_objects.erase(static_cast<const char*>(object));
  std::free(object);
  return result;
}

cudaError_t Give(int* place, int value, cudaError_t result = cudaSuccess) {
  *place = value;
  return result;
}

cudaError_t NoteLaunch(cudaStream_t stream) {
  const cudaError_t result = Call("a launch", {stream});
  const std::lock_guard lock(fake_mutex);
  fake_record.cards_launched_on.insert(current_card);
  if (std::exchange(card_of_attribute, {}).value_or(current_card) != current_card) {
    fake_record.misdirected.insert("cudaFuncSetAttribute");
  }
  return result;
}

}  // namespace

FakeCudaRecord TakeFakeCudaRecord() {
  const std::lock_guard lock(fake_mutex);
  fake_record.live_objects = fake_objects.size();
  return std::exchange(fake_record, {});
}

void BreakFakeCard(int card) {
  const std::lock_guard lock(fake_mutex);
  broken_cards.insert(card);
}

// The linker's --wrap sends calls here. CMakeLists.txt finds the names in this file.
#define KILN_FAKE(name) extern "C" cudaError_t __wrap_##name

// NOLINTBEGIN(bugprone-reserved-identifier)
KILN_FAKE(cudaGetDeviceCount)(int* count) { return Give(count, kFakeCards); }
KILN_FAKE(cudaGetDevice)(int* card) { return Give(card, current_card); }
KILN_FAKE(cudaSetDevice)(int card) { return Give(&current_card, card), Call("cudaSetDevice"); }
KILN_FAKE(cudaGetLastError)() { return std::exchange(last_error, cudaSuccess); }

KILN_FAKE(cudaGetDeviceProperties_v2)(cudaDeviceProp* properties, int /*card*/) {
  *properties = {.name = "a fake GPU", .totalGlobalMem = size_t{8} << 30, .major = 9};
  return cudaSuccess;
}
KILN_FAKE(cudaDeviceGetAttribute)(int* value, cudaDeviceAttr /*attribute*/, int card) {
  return Give(value, 1, card == current_card ? cudaSuccess : cudaErrorInvalidDevice);
}
KILN_FAKE(cudaDeviceGetStreamPriorityRange)(int* /*least*/, int* /*greatest*/) { return Call(__func__); }
KILN_FAKE(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(int* blocks, const void*, int, size_t, unsigned) {
  return Give(blocks, 1, Call(__func__));
}
KILN_FAKE(cudaFuncSetAttribute)(const void* /*kernel*/, cudaFuncAttribute /*attribute*/, int /*value*/) {
  const cudaError_t result = Call(__func__);
  if (result == cudaSuccess) card_of_attribute = current_card;
  return result;
}
// Code from nvcc goes on to the kernel only if this succeeds.
KILN_FAKE(__cudaPushCallConfiguration)(dim3 /*blocks*/, dim3 /*threads*/, size_t /*shared*/, cudaStream_t stream) {
  NoteLaunch(stream);
  return cudaErrorNotSupported;
}
KILN_FAKE(cudaLaunchKernelExC)(const cudaLaunchConfig_t* config, const void* /*kernel*/, void** /*arguments*/) {
  return NoteLaunch(config->stream);
}

KILN_FAKE(cudaStreamCreateWithPriority)(cudaStream_t* made, unsigned, int) { return Make(Call(__func__), made); }
KILN_FAKE(cudaStreamDestroy)(cudaStream_t stream) { return Drop(__func__, stream); }
KILN_FAKE(cudaStreamQuery)(cudaStream_t stream) { return Call(__func__, {stream}); }
KILN_FAKE(cudaStreamSynchronize)(cudaStream_t stream) { return Call(__func__, {stream}); }
KILN_FAKE(cudaStreamWaitEvent)(cudaStream_t on, cudaEvent_t event, unsigned) { return Call(__func__, {on, event}); }
KILN_FAKE(cudaEventCreateWithFlags)(cudaEvent_t* made, unsigned /*flags*/) { return Make(Call(__func__), made); }
KILN_FAKE(cudaEventDestroy)(cudaEvent_t event) { return Drop(__func__, event); }
KILN_FAKE(cudaEventRecord)(cudaEvent_t event, cudaStream_t stream) { return Call(__func__, {event, stream}); }
KILN_FAKE(cudaEventSynchronize)(cudaEvent_t event) { return Call(__func__, {event}); }

KILN_FAKE(cudaMemPoolCreate)(cudaMemPool_t* made, const cudaMemPoolProps* properties) {
  return Make(Call(__func__), made, 1, properties->location.id);
}
KILN_FAKE(cudaMemPoolSetAttribute)(cudaMemPool_t pool, cudaMemPoolAttr, void*) { return Call(__func__, {pool}); }
KILN_FAKE(cudaMemPoolDestroy)(cudaMemPool_t pool) { return Drop(__func__, pool); }
KILN_FAKE(cudaMallocFromPoolAsync)(void** made, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return Make(Call(__func__, {pool, stream}), made, bytes);
}
KILN_FAKE(cudaFreeAsync)(void* memory, cudaStream_t stream) { return Drop(__func__, memory, stream); }
KILN_FAKE(cudaMalloc)(void** made, size_t bytes) { return Make(Call(__func__), made, bytes); }
KILN_FAKE(cudaFree)(void* memory) { return Drop(__func__, memory); }
KILN_FAKE(cudaHostAlloc)(void** made, size_t bytes, unsigned flags) {
  return Make(Call(__func__), made, bytes, (flags & cudaHostAllocPortable) != 0 ? kAnyCard : current_card);
}
KILN_FAKE(cudaFreeHost)(void* memory) { return Drop(__func__, memory); }
KILN_FAKE(cudaPointerGetAttributes)(cudaPointerAttributes* attributes, const void* /*memory*/) {
  attributes->type = cudaMemoryTypeUnregistered;
  return Call(__func__);
}
KILN_FAKE(cudaMemcpyAsync)(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  const cudaError_t result = Call(__func__, {to, from, stream});
  if (result == cudaSuccess) std::memcpy(to, from, bytes);
  return result;
}
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace kiln::gpu
