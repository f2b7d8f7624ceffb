// print_order SAMPLES GLOBAL_BATCH RANKS STEPS   Prints, as JSON, the samples that each rank gets in each step.

#include <iostream>

#include "pipeline/loader/sampler.hpp"
#include "platform/base/json.hpp"

int main(int /*argc*/, char** argv) try {
  const int ranks = std::stoi(argv[3]);
  nlohmann::json steps;
  for (int step = 0; step < std::stoi(argv[4]); ++step) {
    for (int rank = 0; rank < ranks; ++rank) {
      const ringside::pipeline::Sampler sampler(std::stoul(argv[1]),
                                                {.shard = {rank, ranks}, .global_batch = std::stoul(argv[2])});
      const ringside::pipeline::BatchSpan span = sampler.batch(step);
      std::vector<std::uint64_t> samples(span.size);
      sampler.samples(span.epoch, span.first, samples);
      steps[step][rank] = samples;
    }
  }
  std::cout << steps;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
