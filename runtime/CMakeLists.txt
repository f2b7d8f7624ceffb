# Apart from the rest of the runtime, so that commands which only look or launch load neither MPI nor a device.
ringside_layer(ringside_launcher
  launcher/checkup.cpp launcher/daemon.cpp launcher/environment.cpp launcher/exports.cpp launcher/failure.cpp
  launcher/grant.cpp launcher/host_number.cpp launcher/loopback.cpp launcher/mpirun.cpp launcher/nesting.cpp
  launcher/old_ranks.cpp launcher/overrides.cpp launcher/process.cpp launcher/run_job.cpp launcher/seat.cpp
  launcher/supervisor.cpp
  scaling/charts.cpp scaling/page.cpp scaling/result.cpp scaling/sheets.cpp scaling/study.cpp
  USES ringside_planner)

ringside_layer(ringside_runtime
  agreement.cpp buckets.cpp context.cpp device_choice.cpp job.cpp passes.cpp reducer.cpp replay_control.cpp replica.cpp
  ring_choice.cpp run.cpp schedule.cpp signal_trap.cpp trainer.cpp updater.cpp watchdog.cpp weights.cpp
  bench/all_reduce_bench.cpp bench/copy_bench.cpp bench/link_probe.cpp
  checkpoint/checkpointer.cpp checkpoint/safetensors.cpp checkpoint/store.cpp checkpoint/version1.cpp evaluator.cpp
  report/metrics_log.cpp report/report.cpp report/roofline.cpp report/step_log.cpp report/summary.cpp
  report/timeline.cpp report/verdict.cpp
  USES ringside_launcher ringside_pipeline ringside_collectives LINKS PkgConfig::xxhash)
# The back ends are loaded at run time, but must be built with whatever uses them.
foreach(module IN ITEMS ringside_cuda ringside_nccl)
  if(TARGET ${module})
    add_dependencies(ringside_runtime ${module})
  endif()
endforeach()
