add_library(ferrule_probed_driver SHARED driver.cpp)
set_target_properties(ferrule_probed_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
add_dependencies(ferrule_tests ferrule_probed_driver)
set_source_files_properties(${PROJECT_SOURCE_DIR}/tests/runtime/nvidia_probe_test.cpp TARGET_DIRECTORY ferrule_tests
                            PROPERTIES COMPILE_DEFINITIONS PROBED_DRIVER="$<TARGET_FILE:ferrule_probed_driver>")
