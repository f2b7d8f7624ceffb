#include <ringside/loader.hpp>

#include "pipeline/loader/prefetcher.hpp"

namespace ringside {

class Loader::Impl : public pipeline::Prefetcher {
 public:
  using Prefetcher::Prefetcher;
};

Loader::Loader(Device& device, std::shared_ptr<const Dataset> dataset, const LoaderOptions& options)
    : prefetcher_(std::make_unique<Impl>(device, std::move(dataset), options)) {}
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

const Batch& Loader::next() { return prefetcher_->next({}); }

const Batch& Loader::next(const Delivery& delivery) { return prefetcher_->next(delivery); }

std::size_t Loader::next_size() const { return prefetcher_->sampler().batch(position()).size; }

void Loader::fill() { prefetcher_->wait_until_idle(); }

Loader::Iterator Loader::begin() {
  Iterator first;
  first.loader_ = this;
  first.batch_ = &next();
  return first;
}

Loader::Iterator& Loader::Iterator::operator++() {
  batch_ = loader_->position() % loader_->batches_per_epoch() == 0 ? nullptr : &loader_->next();
  return *this;
}

std::uint64_t Loader::batches_per_epoch() const { return prefetcher_->sampler().batches_per_epoch(); }

std::uint64_t Loader::position() const { return prefetcher_->position(); }

void Loader::seek(std::uint64_t position) { prefetcher_->seek(position); }

const SampleSpec& Loader::spec() const { return prefetcher_->info().spec; }

LoaderStatistics Loader::statistics() const { return prefetcher_->statistics(); }

const std::vector<std::string>& Loader::warnings() const { return prefetcher_->info().warnings; }

const PinStatus& Loader::memory() const { return prefetcher_->info().memory; }

}  // namespace ringside
