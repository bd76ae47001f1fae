include(CTest)

# The flags that Slicer 5.12 forces on an extension. It has none for Clang.
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  string(JOIN " " required_flags
    -Wall -Wextra -Wpointer-arith -Winvalid-pch -Wcast-align -Wwrite-strings -D_FORTIFY_SOURCE=2
    -fdiagnostics-show-option -Wl,--no-undefined -fstack-protector-all
    -Wno-deprecated -Woverloaded-virtual -Wstrict-null-sentinel)
elseif(MSVC)
  set(required_flags /bigobj)
endif()
set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS_INIT} ${required_flags}" CACHE STRING "" FORCE)

# Like Slicer's, this ships only the files that are listed, at their relative paths.
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MODULE "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  if(MODULE_UNPARSED_ARGUMENTS OR NOT "${MODULE_NAME}.py" IN_LIST MODULE_SCRIPTS)
    message(FATAL_ERROR "Bad arguments for the module ${MODULE_NAME}")
  endif()
  foreach(file ${MODULE_SCRIPTS} ${MODULE_RESOURCES})
    cmake_path(GET file PARENT_PATH folder)
    configure_file(${file} ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}/${file} COPYONLY)
    install(FILES ${file} DESTINATION ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/${folder})
  endforeach()
endfunction()

function(slicer_add_python_unittest)
  cmake_parse_arguments(TEST "" "SCRIPT;TESTNAME_PREFIX" "SLICER_ARGS" ${ARGN})
  if(TEST_UNPARSED_ARGUMENTS OR NOT EXISTS ${TEST_SCRIPT})
    message(FATAL_ERROR "Bad arguments for the test ${TEST_SCRIPT}")
  endif()
  cmake_path(GET TEST_SCRIPT STEM name)
  add_test(NAME py_${TEST_TESTNAME_PREFIX}${name} COMMAND Slicer ${TEST_SLICER_ARGS})
endfunction()
