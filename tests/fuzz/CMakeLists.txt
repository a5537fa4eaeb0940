# For a build with Clang whose flags instrument everything for coverage; `make fuzz` makes one.
foreach(name reader run npy)
  # Every build compiles them, so that they do not rot.
  add_library(fuzz_${name}_target OBJECT ${name}.cpp)
  target_link_libraries(fuzz_${name}_target PUBLIC ferrule_internals)
  add_executable(fuzz_${name} EXCLUDE_FROM_ALL)
  target_link_libraries(fuzz_${name} PRIVATE fuzz_${name}_target)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
target_sources(fuzz_npy PRIVATE ${PROJECT_SOURCE_DIR}/src/cli/npy.cpp)
