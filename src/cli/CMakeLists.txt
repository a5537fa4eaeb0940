file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)

add_executable(ferrule_cli ${cli_sources})
target_link_libraries(ferrule_cli PRIVATE ferrule CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# Mostly templates of CLI11 and the JSON library, which take long to optimize further and gain little.
target_compile_options(ferrule_cli PRIVATE $<$<CONFIG:Release>:-O1>)
