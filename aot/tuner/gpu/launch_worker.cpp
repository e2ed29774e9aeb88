#include "aot/tuner/gpu/launch_worker.h"

#include <fcntl.h>

#include <map>

#include <fmt/core.h>
#include <kbundle/kbundle.hpp>

#include "aot/tuner/gpu/answer.h"
#include "aot/tuner/gpu/device_array.h"
#include "support/descriptor.h"
#include "support/host/atomic_file.h"
#include "support/host/files.h"
#include "support/load.h"

namespace aot {
namespace {

constexpr double batch_us = 1000;
constexpr double most_launches_in_a_batch = 100;

// Kernels go through the loader's public calls, so they are launched as a server will launch them.
class Launcher {
 public:
  Answer answer(FieldReader request) {
    switch (request.number()) {
      case set_arrays:
        on_device_.clear();
        arrays_.clear();
        while (!request.at_end()) arrays_.push_back(Array::read(request));
        return {};
      case run_reference:
        start(Launch::read(request));
        for (DeviceArray* output : outputs()) output->expect_what_it_holds();
        return check_reference();
      case check_kernel: {
        const bool is_first = on_device_.empty();
        start(Launch::read(request));
        const Answer reference = is_first ? check_reference() : Answer();
        return reference.ok() ? check("") : reference;
      }
      case time_kernel:
        return {Outcome::ok, fmt::format("{}", time())};
      case check_again:
        // An output that the kernel also reads is different after each launch.
        return std::ranges::any_of(arrays_, is_updated) ? Answer() : check("after more launches, ");
      default:
        return {};
    }
  }

 private:
  static bool is_updated(const Array& array) {
    return array.use.is_output && !array.pattern.empty();
  }

  std::vector<DeviceArray*> outputs() {
    std::vector<DeviceArray*> found;
    for (auto& [number, array] : on_device_) {
      if (arrays_[number].use.is_output) found.push_back(&array);
    }
    return found;
  }

  // Every array is filled anew, so that no kernel finds what another left.
  void start(Launch next) {
    launch_ = std::move(next);
    bundle_.emplace(launch_.bundle);
    kernel_ = bundle_->kernel(launch_.object.c_str(), launch_.symbol.c_str());
    kernel_.load();
    for (size_t i = 0; i < arrays_.size(); ++i) {
      if (arrays_[i].use.is_global) {
        set_global(arrays_[i]);
      } else {
        on_device_.try_emplace(i, device_, arrays_[i]).first->second.reset();
      }
    }
    addresses_.resize(launch_.arguments.size());
    arguments_.clear();
    for (size_t i = 0; i < launch_.arguments.size(); ++i) {
      const kb::Bytes bytes =
          launch_.arguments[i].empty() ? kb::bytes_of(addresses_[i]) : launch_.arguments[i];
      arguments_.push_back({&bytes.front(), bytes.size()});
    }
    batch_size_ = 0;
    launch();
  }

  void set_global(const Array& array) const {
    if (const size_t size = kernel_.get_global(array.name.c_str()).size; array.bytes() > size) {
      throw kbundle::Error(KB_INVALID_ARGUMENT,
                           fmt::format("its global {} has {} bytes, and the shape needs {}",
                                       array.name, size, array.bytes()));
    }
    kernel_.set_global(array.name.c_str(), array.contents().data(), array.bytes());
  }

  void launch() {
    auto array = on_device_.begin();
    for (size_t i = 0; i < addresses_.size(); ++i) {
      if (launch_.arguments[i].empty()) addresses_[i] = (array++)->second.address(launches_);
    }
    ++launches_;
    kbundle::check(
        kb_launch(kernel_.handle(), &launch_.config, arguments_.data(), arguments_.size()));
  }

  Answer check_reference() {
    for (const DeviceArray* output : outputs()) {
      if (auto fault = output->fault_of_expected()) {
        return {Outcome::bad_shape, "the reference is of no use: " + *fault};
      }
    }
    return {};
  }

  Answer check(const std::string& when) {
    for (const DeviceArray* output : outputs()) {
      if (auto fault = output->fault()) return {Outcome::wrong, when + *fault};
    }
    return {};
  }

  double time_batch(int size) {
    // The first keeps the GPU busy while the others are queued, and is not timed.
    if (size > 1) launch();
    const auto enqueue = [&] {
      for (int i = 0; i < size; ++i) launch();
    };
    return device_.time(enqueue) / size;
  }

  double time() {
    if (batch_size_ == 0) {
      batch_size_ =
          static_cast<int>(std::clamp(batch_us / time_batch(1), 1.0, most_launches_in_a_batch));
    }
    return time_batch(batch_size_);
  }

  Device device_;
  std::optional<kbundle::Bundle> bundle_;
  kbundle::Kernel kernel_{nullptr};
  std::vector<Array> arrays_;
  std::map<size_t, DeviceArray> on_device_;  // by the place in `arrays_`
  Launch launch_;
  std::vector<Device::Address> addresses_;
  std::vector<kb_argument> arguments_;
  uint64_t launches_ = 0;
  int batch_size_ = 0;
};

Answer answer_or_failure(Launcher& launcher, kb::Bytes request) {
  try {
    return launcher.answer(FieldReader(request));
  } catch (const kbundle::Error& error) {
    return {Outcome::failed, error.what()};
  } catch (const kb::Error& error) {
    // A kernel's fault shows in the next call that waits for it.
    return {error.status() == KB_RUNTIME_ERROR ? Outcome::crashed : Outcome::bad_shape,
            error.what()};
  }
}

}  // namespace

void serve_launches(const std::string& folder) {
  const kb::Descriptor requests(open((folder + request_fifo).c_str(), O_RDONLY | O_CLOEXEC));
  const kb::Descriptor answers(open((folder + answer_fifo).c_str(), O_WRONLY | O_CLOEXEC));
  if (!requests || !answers) throw kb::io_error(folder, "reach the tuner through it");
  Launcher launcher;
  for (char byte = 0; read(requests.get(), &byte, 1) == 1;) {
    const Answer answer = answer_or_failure(launcher, kb::read_file(folder + request_file).value());
    kb::write_file(folder + answer_file, name_of(answer.outcome) + "\n" + answer.text,
                   kb::AtomicFile::Durability::unsynced);
    if (write(answers.get(), &byte, 1) != 1) return;
  }
}

}  // namespace aot
