// A host on which one of the four stand-in GPUs, number 1, has fallen off the bus.

#include "tests/support/checks.hpp"
#include "tests/system/standin.hpp"

namespace ringside::test {
namespace {

class OneGpuLost : public OnStandIns {
 protected:
  static Words on_host(const Words& settings = {}) {
    return on_standins(Words{"STANDIN_LOST=44", "CUDA_DEVICE_ORDER=PCI_BUS_ID"} + settings) + ringside();
  }
  static Words train() { return {"train", "--json", "--steps", "1"}; }
  static Words show_gpus() { return {"exec", "--", "sh", "-c", "echo $RINGSIDE_GPU $CUDA_VISIBLE_DEVICES"}; }
};

TEST_F(OneGpuLost, AJobOnAnotherRunsWithAWarning) {
  const Result result = run_command(on_host() + train());
  EXPECT_EQ(result.json().at("ranks")[0].at("device_name"), "Stand-in GPU 43");
  EXPECT_THAT(result.messages("warning"), testing::Contains(HasSubstr("GPU 1 is lost")));
  const Result doctor = run_command(on_host() + Words{"doctor"});
  EXPECT_EQ(doctor.status, 1);
  EXPECT_THAT(doctor.out, AllOf(HasSubstr("error: GPU 1 is lost"), Not(HasSubstr("driver does not work"))));
}

TEST_F(OneGpuLost, TheOthersKeepTheirNumbers) {
  EXPECT_EQ(run_command(on_host({"CUDA_VISIBLE_DEVICES=2"}) + train()).json().at("ranks")[0].at("device_name"),
            "Stand-in GPU 83");
  EXPECT_EQ(run_command(on_host({"CUDA_VISIBLE_DEVICES=3,0,1,2"}) + show_gpus()).out,
            "0000:84:00.0 GPU-00000084-0000-0000-0000-000000000000,GPU-00000043-0000-0000-0000-000000000000\n");
}

TEST_F(OneGpuLost, AJobThatNeedsItIsRefused) {
  for (const Words& command :
       {on_host({"CUDA_VISIBLE_DEVICES=1"}) + train(), on_host({"CUDA_VISIBLE_DEVICES=GPU-00000044"}) + show_gpus(),
        mpirun(2) + on_host({"CUDA_VISIBLE_DEVICES=0,1,2"}) + show_gpus(), mpirun(4) + on_host() + train()}) {
    const Result result = run_command(command);
    EXPECT_EQ(result.status, 1);
    EXPECT_EQ(result.out, "");
    EXPECT_THAT(result.messages("error"), testing::Contains(HasSubstr("GPU 1 is lost"))) << result.err;
  }
}

TEST_F(OneGpuLost, ItIsKnownByAnyCallOrByAnUnknownErrorThatLasts) {
  const auto topo = [](const std::string& faults) {
    return run_command(on_standins({"STANDIN_FAULTS=" + faults}) + ringside() + Words{"topo"}).messages("warning");
  };
  EXPECT_THAT(topo("nvmlDeviceGetUUID#2=15"), ElementsAre(HasSubstr("warning: GPU 1 is lost")));
  EXPECT_THAT(topo("nvmlDeviceGetHandleByIndex_v2#2=999,nvmlDeviceGetHandleByIndex_v2#3=999"),
              ElementsAre(HasSubstr("warning: GPU 1 is lost")));
  EXPECT_THAT(topo("nvmlDeviceGetHandleByIndex_v2=15"), ElementsAre(HasSubstr("driver does not work")));
}

}  // namespace
}  // namespace ringside::test
