// As much of libcuda.so.1 as the search for a GPU calls, with answers that a test sets.
namespace {

int result_of_init = 0;
int device_count = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are the driver's.
extern "C" {

void set_answers(int result, int devices) {
  result_of_init = result;
  device_count = devices;
}

int cuInit(unsigned /*flags*/) { return result_of_init; }

int cuDeviceGetCount(int* count) {
  *count = device_count;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
