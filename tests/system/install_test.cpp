#include "tests/support/checks.hpp"
#include "tests/support/commands.hpp"
#include "tests/support/files.hpp"
#include "tests/system/rig.hpp"

namespace ringside::test {
namespace {

TEST(BuildTree, TakesNoLibraryFromTheCurrentFolder) {
  const Scratch folder;
  for (const char* name : {"libstdc++.so.6", "libhwloc.so.15", "libopenblas.so.0"}) folder.write(name, "no library");
  const Result result = run_command(Words{"env", "--chdir", folder.path()} + ringside() +
                                    Words{"train", "--data", "synthetic", "--steps", "1"});
  EXPECT_EQ(result.status, 0) << result.err;
}

using Install = Rig;

TEST_F(Install, WorksWithTheBuildTreeAndTheSourcesGone) {
  const Scratch folder;
  write_pictures(folder, "train", 300);
  folder.write("main.cpp", read_file(source("examples/train_mlp.cpp")));
  const std::string page = read_file(source("docs/guides/cpp-model.md"));
  const std::size_t block = page.find("```cmake\n") + 9;
  const std::string project = page.substr(block, page.find("```", block) - block);
  folder.write("CMakeLists.txt", project);
  folder.write("torch.cmake",
               project + "find_package(Torch REQUIRED)\ntarget_link_libraries(user PRIVATE ringside::torch)\n");
  const std::string script = R"sh(set -e
    mount -t tmpfs installed /opt
    cmake --install "$1" --prefix /opt/first >/dev/null && mv /opt/first /opt/moved
    # The user's own project needs a LibTorch, which may lie in the build tree. NVIDIA's wheels lie beside it.
    torch=$(sed -n 's/^Torch_DIR:[A-Z]*=//p' "$1/CMakeCache.txt")
    mkdir /opt/packages && mount --bind "$torch/../../../.." /opt/packages
    torch=/opt/packages/$(realpath --relative-to="$torch/../../../.." "$torch")
    cd "$0" && mount -t tmpfs gone "$1" && mount -t tmpfs gone "$2"
    export PATH=/opt/moved/bin:$PATH:/opt/packages/nvidia/cu13/bin
    cmake -S . -B build -G Ninja >/dev/null && cmake --build build >/dev/null
    c++ -std=c++20 main.cpp $(PKG_CONFIG_PATH=/opt/moved/lib/pkgconfig pkg-config --cflags --libs ringside) -o plain
    for program in build/user ./plain "ringside train --data"; do mpirun --oversubscribe -np 2 $program . | grep -c '^Trained    6 steps'; done
    mv torch.cmake CMakeLists.txt && cmake build -DTorch_DIR="$torch" >/dev/null && grep -q libtorch build/build.ninja
    grep -q 'LINK_FLAGS = .*-lstdc++' build/build.ninja
    grep -c '^.SH FABRIC PLACE' /opt/moved/share/man/man1/ringside.1
    . /opt/moved/share/bash-completion/completions/ringside
    try() { COMP_WORDS=(ringside "$@") COMP_CWORD=$#; _ringside || true; echo "${COMPREPLY[*]}"; }
    try fab; try fabric export --t; try train --wire b
  )sh";
  const Result result = run_command({"unshare", "--mount", "bash", "-c", script, folder.path(), built(""), source("")});
  EXPECT_EQ(result.out, "1\n1\n1\n1\nfabric\n--to\nbf16\n") << result.err;
}

}  // namespace
}  // namespace ringside::test
