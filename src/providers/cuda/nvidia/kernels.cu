// Runs the portable kernels of `seam/` on the GPU.
#include "providers/cuda/nvidia/launching.cuh"

namespace ferrule::detail::cuda {
namespace {

// Small blocks spread the few items of one image or sentence over all multiprocessors.
constexpr int kItemsPerBlock = 128;
constexpr int kMaxBlock = 1024;

struct Alone {};

/// The threads of a block whose numbers are equal modulo `teams`. All of a block's teams reduce together.
struct BlockTeam {
  Index lane;
  Index lanes;
  Index teams;

  template <typename T, int kCount>
  __device__ T* shared() const {
    __shared__ T memory[kCount];
    return memory;
  }

  __device__ void synchronize() const { __syncthreads(); }

  template <typename Combine>
  __device__ float reduce(float value, const Combine& combine) const {
    for (int distance = kWarp / 2; distance >= teams; distance /= 2)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    const int warps = blockDim.x / kWarp;
    if (warps == 1) return value;
    __shared__ float partial[kMaxBlock];
    partial[threadIdx.x] = value;
    __syncthreads();
    const int team = threadIdx.x & (teams - 1);
    value = partial[team];
    for (int warp = 1; warp < warps; ++warp) value = combine(value, partial[warp * kWarp + team]);
    __syncthreads();
    return value;
  }
};

template <typename Args, typename T, int V>
__global__ void __launch_bounds__(kItemsPerBlock) for_items(const __grid_constant__ Args args) {
  await_previous_kernel();
  const unsigned item = blockIdx.x * kItemsPerBlock + threadIdx.x;
  if (item < static_cast<unsigned>(args.grid.items)) compute<T, V>(args, static_cast<Index>(item), Alone{});
}

template <typename Args, typename T, int V>
__global__ void __launch_bounds__(kMaxBlock) for_teams(const __grid_constant__ Args args) {
  await_previous_kernel();
  const Grid& grid = args.grid;
  // A team past the end must still reach the barriers, so it repeats the last item.
  const unsigned item = min(blockIdx.x * grid.teams + (threadIdx.x & (grid.teams - 1)), grid.items - 1U);
  const auto lane = static_cast<Index>(threadIdx.x >> (__ffs(grid.teams) - 1));
  compute<T, V>(args, static_cast<Index>(item), BlockTeam{lane, grid.lanes, grid.teams});
}

template <typename Args>
struct Launcher {
  const Args& args;
  const LaunchTarget& target;
  cudaError_t& status;

  template <typename T, int V>
  void operator()() const {
    const std::int64_t items = args.grid.items;
    const Index teams = args.grid.teams;
    if constexpr (std::is_base_of_v<Rows, Args> || std::is_same_v<Args, TiledCopy>) {
      status =
          enqueue(for_teams<Args, T, V>, args, (items + teams - 1) / teams, args.grid.lanes * teams, target);
    } else {
      status = enqueue(for_items<Args, T, V>, args, (items + kItemsPerBlock - 1) / kItemsPerBlock,
                       kItemsPerBlock, target);
    }
  }
};

}  // namespace

cudaError_t launch_kernel(const Launch& kernel, const LaunchTarget& target) {
  cudaError_t status = cudaSuccess;
  std::visit(
      [&](const auto& args) {
        if (args.grid.items > 0)
          with_types(args, Launcher<std::decay_t<decltype(args)>>{args, target, status});
      },
      kernel);
  return status;
}

}  // namespace ferrule::detail::cuda
