// Stands in for libcudart's kernel launches. Code from nvcc registers each kernel by name as it loads. A launch runs
// that kernel's own source on the emulator, with the grid that was asked for.

#include <cuda_runtime_api.h>
#include <cxxabi.h>

#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>

#include "platform/device/cuda/grid.hpp"
#include "tests/emulator/emulator.hpp"
#include "tests/standins/memory.hpp"
#include "tests/standins/streams.hpp"
#include "tests/standins/world.hpp"
#include "tests/support/accesses.hpp"

using namespace standin;
namespace kernels = ringside::kernels;

namespace {

using Launcher = std::function<void()>(emulator::Dim3 grid, emulator::Dim3 block, void** arguments, int device);

template <class Element>
std::function<void()> prepare(emulator::Dim3 grid, emulator::Dim3 block, void** arguments, int device) {
  // CUDA copies the arguments before the launch returns.
  return [=, given = *static_cast<Element*>(arguments[0])] {
    ringside::device::Kernel kernel = given;
    ringside::test::for_each_array(kernel, [&](auto*& array, std::size_t count, ringside::test::Use) {
      array = backing_array(array, count, device);
    });
    const Element element = std::get<Element>(kernel);
    const auto entry = reinterpret_cast<void (*)(Element)>(const_cast<void*>(kernels::entry_point<Element>()));
    emulator::run(grid, block, [&] { entry(element); });
  };
}

struct Function {
  const char* name = nullptr;
  Launcher* launcher = nullptr;
  bool loaded = false;
};

std::map<const void*, Function>& functions() {
  static auto* all = new std::map<const void*, Function>;
  return *all;
}

}  // namespace

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  STANDIN_CALL(cudaError_t);
  current_device();
  if (!functions().contains(function)) return cudaErrorInvalidDeviceFunction;
  functions()[function].loaded = true;
  *attributes = {};
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments, std::size_t /*shared*/,
                             cudaStream_t stream) {
  STANDIN_CALL(cudaError_t);
  check_stream(stream);
  if (!functions().contains(function)) return cudaErrorInvalidDeviceFunction;
  require(functions()[function].loaded, "a kernel is loaded at its first launch, which can wait for the whole device");
  const emulator::Dim3 blocks{grid.x, grid.y, grid.z};
  const emulator::Dim3 threads{block.x, block.y, block.z};
  if (!emulator::is_valid_launch(blocks, threads)) return cudaErrorInvalidConfiguration;
  require(grid.z == 1 && block.x == kernels::kThreadsPerBlock && block.y == 1 && block.z == 1,
          "a launch has a shape that the kernels are not written for");
  if (const std::string log = setting("STANDIN_LAUNCHES"); !log.empty())
    std::ofstream(log, std::ios::app) << functions()[function].name << ' ' << stream->priority << '\n';
  push(stream, functions()[function].launcher(blocks, threads, arguments, stream->device));
  return cudaSuccess;
}

// The calls that nvcc itself generates. With C linkage, only the arguments that are used need to be declared.
extern "C" {

void __cudaRegisterFunction(void** /*module*/, const char* host_function, char* /*device_function*/,
                            const char* symbol) {
  const std::unique_ptr<char, decltype(&std::free)> name(abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr),
                                                         std::free);
  Function& function = functions()[host_function];
#define STANDIN_MATCH(Name)                                                                          \
  if (std::string_view(name.get()).find("<ringside::kernels::" #Name ">") != std::string_view::npos) \
    function = {#Name, prepare<kernels::Name>};
  RINGSIDE_FOR_EACH_KERNEL(STANDIN_MATCH)
  require(function.launcher != nullptr, "an unknown kernel was registered");
}

void** __cudaRegisterFatBinary() {
  static void* module = nullptr;
  return &module;
}
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaPopCallConfiguration() { breach("a kernel was launched with <<<>>>, whose result goes unchecked"); }
void __cudaGetKernel() { __cudaPopCallConfiguration(); }
void __cudaLaunchKernel() { __cudaPopCallConfiguration(); }
}
