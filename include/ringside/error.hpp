#pragma once

#include <stdexcept>
#include <string>

namespace ringside {

/// Base of every exception that Ringside throws. `run` turns it into exit status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A wrong argument, setting or input file. `run` turns it into exit status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

/// The job was asked to stop, and has saved a checkpoint. `run` prints the message, and turns it into exit status 0.
class Interrupted : public Error {
 public:
  using Error::Error;
};

/// A `Session` has ended by a failure on some rank. The cause has gone to the log sink of one rank, or of this one.
class JobFailed : public Error {
 public:
  JobFailed(const std::string& message, int status) : Error(message), status_(status) {}
  /// For `main` to return: 2 for wrong usage or bad input, and otherwise 1.
  [[nodiscard]] int status() const { return status_; }

 private:
  int status_;
};

}  // namespace ringside
