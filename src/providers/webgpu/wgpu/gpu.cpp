#include <algorithm>
#include <cstring>
#include <map>
#include <unordered_map>

#include "base/fail.hpp"
#include "providers/webgpu/wgpu/objects.hpp"

namespace ferrule::detail::webgpu {
namespace {

constexpr std::size_t kWordBytes = 4;
// wgpu keeps a copy of what is written until the next submission, so a model's weights need some on the way.
constexpr std::size_t kMaxUnsubmittedBytes = std::size_t{64} << 20U;

/// They are beyond all that a processor can map, so that following one faults.
std::uintptr_t reserve_addresses(std::size_t size) {
  static std::atomic<std::uintptr_t> next = std::uintptr_t{1} << 60U;
  return next.fetch_add(padded(size + 1, kBindingAlignment));
}

class WgpuGpu final : public Gpu {
 public:
  explicit WgpuGpu(const WebGpuOptions& options) : connection_(options) {}

  bool is_usable() const { return connection_.is_usable(); }
  const AdapterInfo& adapter() const override { return connection_.adapter(); }

  std::shared_ptr<std::byte> allocate(std::size_t size) override {
    const std::size_t whole = padded(size, kVectorBytes);
    if (whole > adapter().buffer_bytes) {
      fail(ErrorCode::OutOfMemory, "a buffer of {} bytes is past the adapter's limit of {}", size,
           adapter().buffer_bytes);
    }
    std::shared_ptr<Buffer> buffer(new Buffer{{}, whole},
                                   [this](Buffer* own) { connection_.discard(own, true); });
    connection_.call([&] {
      buffer->handle = connection_.create_buffer(
          whole, WGPUBufferUsage_Storage | WGPUBufferUsage_CopySrc | WGPUBufferUsage_CopyDst);
    });
    const std::uintptr_t address = reserve_addresses(whole);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it is only ever a key.
    std::shared_ptr<std::byte> memory(reinterpret_cast<std::byte*>(address),
                                      [this, address](std::byte*) { forget(address); });
    const std::lock_guard lock(tables_);
    buffers_.emplace(address, std::move(buffer));
    return memory;
  }

  Location locate(const std::byte* address, std::size_t size) const override {
    const auto number = reinterpret_cast<std::uintptr_t>(address);
    require_usable();
    const std::lock_guard lock(tables_);
    const auto found = buffers_.lower_bound(number);
    if (found == buffers_.end() || number - found->first + size > found->second->size ||
        number % kWordBytes != 0) {
      fail(ErrorCode::InvalidArgument,
           "a tensor does not start at a multiple of 4 bytes in the memory of {}, or is from before that "
           "device was lost",
           adapter().name);
    }
    return {found->second, number - found->first};
  }

  const Pipeline& compile(const std::string& source, const std::vector<bool>& is_read_only) override {
    require_usable();
    std::unique_lock lock(tables_);
    if (const auto known = pipelines_.find(source); known != pipelines_.end()) return *known->second;
    lock.unlock();
    const Pipeline* pipeline = nullptr;
    connection_.call([&] {
      auto made = std::make_unique<Pipeline>(connection_, source, is_read_only);
      const std::lock_guard again(tables_);
      pipeline = pipelines_.try_emplace(source, std::move(made)).first->second.get();
    });
    return *pipeline;
  }

  std::shared_ptr<Dispatch> bind(std::shared_ptr<const Launch> launch,
                                 std::vector<Binding> bindings) override {
    return {new Dispatch(std::move(launch), std::move(bindings)),
            [this](Dispatch* own) { connection_.discard(own, false); }};
  }

  void write(const std::byte* from, const Location& to, std::size_t size) override {
    connection_.call([&] {
      const std::size_t whole = size / kWordBytes * kWordBytes;
      for (std::size_t done = 0; done < whole; done += kMaxUnsubmittedBytes)
        write_words(from + done, to, done, std::min(whole - done, kMaxUnsubmittedBytes));
      if (whole == size) return;
      std::array<std::byte, kWordBytes> last{};
      std::memcpy(last.data(), from + whole, size - whole);
      write_words(last.data(), to, whole, kWordBytes);
    });
  }

  void run(std::span<const Command> commands) override {
    connection_.call([&] {
      std::size_t download_bytes = 0;
      for (const Command& command : commands) {
        if (const auto* download = std::get_if<Download>(&command))
          download_bytes += padded(download->size, kWordBytes);
      }
      if (commands.empty()) readable_ = {};
      if (download_bytes > readable_.size) {
        readable_ = {};
        readable_ = {
            connection_.create_buffer(download_bytes, WGPUBufferUsage_MapRead | WGPUBufferUsage_CopyDst),
            download_bytes};
      }
      if (!commands.empty() || unsubmitted_bytes_ > 0) submit(commands);
      if (download_bytes > 0) return read_back(commands, download_bytes);
      wait();
    });
  }

 private:
  /// In a forked child, the tables' lock may be held by a thread that is not there.
  void require_usable() const {
    if (!is_usable()) connection_.call([] {});
  }

  void forget(std::uintptr_t address) {
    if (!is_usable()) return;
    std::unique_lock lock(tables_);
    const auto entry = buffers_.extract(address);
    // Releasing the buffer waits for the device's thread, which may want the lock.
    lock.unlock();
  }

  void write_words(const std::byte* from, const Location& to, std::size_t offset, std::size_t size) {
    if (unsubmitted_bytes_ >= kMaxUnsubmittedBytes) {
      submit({});
      wait();
    }
    wgpuQueueWriteBuffer(connection_.queue(), to.buffer->handle.get(), to.offset + offset, from, size);
    unsubmitted_bytes_ += size;
  }

  void submit(std::span<const Command> commands) {
    const Handle<WGPUCommandEncoder> encoder(wgpuDeviceCreateCommandEncoder(connection_.device(), nullptr));
    encode(commands, encoder.get());
    const Handle<WGPUCommandBuffer> finished(wgpuCommandEncoderFinish(encoder.get(), nullptr));
    connection_.check();
    WGPUCommandBuffer only = finished.get();
    wgpuQueueSubmit(connection_.queue(), 1, &only);
    unsubmitted_bytes_ = 0;
  }

  void encode(std::span<const Command> commands, WGPUCommandEncoder encoder) {
    Handle<WGPUComputePassEncoder> pass;
    const auto copy = [&](const Location& from, const Buffer& to, std::size_t offset, std::size_t size) {
      pass.reset();
      wgpuCommandEncoderCopyBufferToBuffer(encoder, from.buffer->handle.get(), from.offset, to.handle.get(),
                                           offset, padded(size, kWordBytes));
    };
    std::size_t read = 0;
    for (const Command& command : commands) {
      if (const auto* within = std::get_if<Copy>(&command)) {
        copy(within->from, *within->to.buffer, within->to.offset, within->size);
      } else if (const auto* download = std::get_if<Download>(&command)) {
        copy(download->from, readable_, read, download->size);
        read += padded(download->size, kWordBytes);
      } else {
        if (!pass) pass.reset(wgpuCommandEncoderBeginComputePass(encoder, nullptr));
        std::get<std::shared_ptr<Dispatch>>(command)->encode(connection_, pass.get());
      }
    }
  }

  void wait() {
    connection_.check();
    wgpuDevicePoll(connection_.device(), 1, nullptr);
  }

  void read_back(std::span<const Command> commands, std::size_t size) {
    WGPUBufferMapCallbackInfo answer{};
    answer.mode = WGPUCallbackMode_AllowProcessEvents;
    answer.userdata1 = &is_mapped_;
    answer.callback = [](WGPUMapAsyncStatus status, WGPUStringView, void* flag, void*) {
      *static_cast<bool*>(flag) = status == WGPUMapAsyncStatus_Success;
    };
    is_mapped_ = false;
    wgpuBufferMapAsync(readable_.handle.get(), WGPUMapMode_Read, 0, size, answer);
    wait();
    connection_.check();
    if (!is_mapped_) fail(ErrorCode::ProviderFailure, "the results cannot be read from {}", adapter().name);
    const auto* bytes =
        static_cast<const std::byte*>(wgpuBufferGetConstMappedRange(readable_.handle.get(), 0, size));
    for (const Command& command : commands) {
      const auto* download = std::get_if<Download>(&command);
      if (download == nullptr) continue;
      std::memcpy(download->to, bytes, download->size);
      bytes += padded(download->size, kWordBytes);
    }
    wgpuBufferUnmap(readable_.handle.get());
  }

  mutable Connection connection_;
  /// Guards the next two.
  mutable std::mutex tables_;
  /// By address, the highest first.
  std::map<std::uintptr_t, std::shared_ptr<const Buffer>, std::greater<>> buffers_;
  std::unordered_map<std::string, std::unique_ptr<const Pipeline>> pipelines_;
  // Only the device's thread sees these.
  Buffer readable_;
  bool is_mapped_ = false;
  std::size_t unsubmitted_bytes_ = 0;
};

}  // namespace

Gpu& open_gpu(const WebGpuOptions& options) {
  static std::mutex mutex;
  // The latest is last. They are never destroyed: tensors may outlive everything, and wgpu-native aborts
  // when it releases a device that is lost.
  static auto* const kOpened = new std::map<std::int32_t, std::vector<std::unique_ptr<WgpuGpu>>>;
  const std::lock_guard lock(mutex);
  auto& opened = (*kOpened)[options.device_id];
  if (opened.empty() || !opened.back()->is_usable()) opened.push_back(std::make_unique<WgpuGpu>(options));
  require_allowed(opened.back()->adapter(), options);
  return *opened.back();
}

}  // namespace ferrule::detail::webgpu
