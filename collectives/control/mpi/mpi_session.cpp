#include "collectives/control/mpi/mpi_session.hpp"

#include <fmt/core.h>

#include <array>

#include <ringside/error.hpp>

namespace ringside::collectives {

MpiSession::MpiSession() {
  int started = 0;
  int finished = 0;
  int threads = 0;
  check(MPI_Initialized(&started), "MPI_Initialized");
  check(MPI_Finalized(&finished), "MPI_Finalized");
  if (finished != 0) throw Error("MPI has already ended in this process, and cannot start twice");
  started_here_ = started == 0;
  check(started_here_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threads) : MPI_Query_thread(&threads),
        "MPI_Init_thread");
  if (threads < MPI_THREAD_SERIALIZED) throw Error("Ringside needs MPI started with MPI_THREAD_SERIALIZED or more");
  thread_safe_ = threads == MPI_THREAD_MULTIPLE;
  check(MPI_Comm_dup(MPI_COMM_WORLD, &communicator_), "MPI_Comm_dup");
  check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  check(MPI_Comm_rank(communicator_, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(communicator_, &size_), "MPI_Comm_size");
}

MPI_Request MpiSession::send(const void* data, std::size_t bytes, int to, int tag) {
  MPI_Request request{};
  call("MPI_Isend", MPI_Isend, data, static_cast<int>(bytes), MPI_BYTE, to, tag, communicator_, &request);
  return request;
}

MPI_Request MpiSession::receive(void* data, std::size_t bytes, int from, int tag) {
  MPI_Request request{};
  call("MPI_Irecv", MPI_Irecv, data, static_cast<int>(bytes), MPI_BYTE, from, tag, communicator_, &request);
  return request;
}

std::optional<MPI_Status> MpiSession::probe(int from, int tag) {
  int found = 0;
  MPI_Status status{};
  call("MPI_Iprobe", MPI_Iprobe, from, tag, communicator_, &found, &status);
  return found != 0 ? std::optional(status) : std::nullopt;
}

std::size_t MpiSession::bytes_of(const MPI_Status& message) {
  int bytes = 0;
  call("MPI_Get_count", MPI_Get_count, &message, MPI_BYTE, &bytes);
  return bytes;
}

bool MpiSession::test(MPI_Request& request, MPI_Status* status) {
  int complete = 0;
  call("MPI_Test", MPI_Test, &request, &complete, status);
  return complete != 0;
}

void MpiSession::close() {
  if (abandoned_) return;
  call("MPI_Comm_free", MPI_Comm_free, &communicator_);
  if (started_here_) call("MPI_Finalize", MPI_Finalize);
  abandon();
}

void MpiSession::check_usable() const {
  if (abandoned_) throw Error("MPI cannot be used after a failed exchange");
}

void MpiSession::check(int status, const char* name) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  throw Error(
      fmt::format("{} failed: {}", name,
                  MPI_Error_string(status, text.data(), &length) == MPI_SUCCESS ? text.data() : "unknown error"));
}

}  // namespace ringside::collectives
