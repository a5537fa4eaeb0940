# Ferrule behind ONNX Runtime's C API. It gets a folder of its own, so that nothing finds it without asking.
if(NOT ORT_INCLUDE_DIR)
  return()
endif()

# The names of the table's functions come from the header, in its four ways to declare one.
set(header ${ORT_INCLUDE_DIR}/onnxruntime_c_api.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
file(READ ${header} text)
string(FIND "${text}" "\nstruct OrtApi {" start)
string(SUBSTRING "${text}" ${start} -1 text)
string(FIND "${text}" "\n};" length)
string(SUBSTRING "${text}" 0 ${length} text)
string(REGEX REPLACE "\n *(/?\\*|//)[^\n]*" "" text "${text}")
string(REPLACE "ORT_CLASS_RELEASE(" "ORT_API2_STATUS(Release" text "${text}")
string(REGEX MATCHALL "(ORT_API2_STATUS\\(|ORT_API_CALL\\*|ORT_API_T\\([^,]+,)[ \n]*[A-Za-z0-9_]+" slots "${text}")
list(TRANSFORM slots REPLACE ".*[^A-Za-z0-9_]([A-Za-z0-9_]+)$" "FERRULE_ORT_SLOT(\\1)")
list(JOIN slots "\n" slots)
file(CONFIGURE OUTPUT ort_slots.inc CONTENT "${slots}\n")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(ferrule_ort_abi OBJECT ${sources})
target_include_directories(ferrule_ort_abi SYSTEM PRIVATE ${ORT_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ferrule_ort_abi PUBLIC ferrule fmt::fmt)

# A program finds a library by the name that it was linked with, and a preloaded one counts only under its own
# name. Most programs want libonnxruntime.so.1, and some libonnxruntime.so, so neither can be a link.
foreach(suffix .so .so.1)
  string(MAKE_C_IDENTIFIER onnxruntime${suffix} target)
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE ferrule_ort_abi)
  target_link_options(${target} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME onnxruntime SUFFIX ${suffix} INSTALL_RPATH $ORIGIN/..
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferrule-ort)
  add_dependencies(ferrule_modules ${target})
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION ferrule/lib/ferrule-ort COMPONENT python)
  elseif(PROJECT_IS_TOP_LEVEL)
    include(GNUInstallDirs)
    install(TARGETS ${target} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferrule-ort COMPONENT modules)
  endif()
endforeach()
