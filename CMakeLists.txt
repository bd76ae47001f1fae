cmake_minimum_required(VERSION 3.20...4.0)
project(LandmarkDetector)

# pyproject.toml holds the version; the library refuses cores built from another.
file(STRINGS pyproject.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9][^\"]*" LANDMARK_DETECTOR_VERSION "${version_line}")

option(LANDMARK_DETECTOR_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)
option(LANDMARK_DETECTOR_PORTABLE "Leave out the AVX2 versions of the hot loops" OFF)

find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Builds <package>/_core from the given sources.
function(add_native_core package)
  set(target ${package}_core)
  pybind11_add_module(${target} NO_EXTRAS ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME _core CXX_EXTENSIONS OFF)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_compile_definitions(${target} PRIVATE
    LANDMARK_DETECTOR_VERSION="${LANDMARK_DETECTOR_VERSION}"
    $<$<BOOL:${LANDMARK_DETECTOR_PORTABLE}>:LANDMARK_DETECTOR_PORTABLE>)
  target_link_libraries(${target} PRIVATE Threads::Threads)
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 /fp:precise)
  else()
    # Fused multiply-adds would make answers depend on the processor. Without errno and traps,
    # loops with square roots and selections vectorise.
    target_compile_options(${target} PRIVATE
      -Wall -Wextra -ffp-contract=off -fno-math-errno -fno-trapping-math)
  endif()
  if(LANDMARK_DETECTOR_SANITIZE)
    set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
    target_compile_options(${target} PRIVATE ${sanitizers} -g -O1)
    target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
    target_link_options(${target} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${target} LIBRARY DESTINATION ${package})
endfunction()

add_subdirectory(PictorialStructures)
add_subdirectory(StratifiedForestCore)

install(DIRECTORY Resources/Models Resources/Demo Resources/Templates
  DESTINATION landmark_detector/Resources)
