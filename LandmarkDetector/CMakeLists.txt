# The Slicer modules, with everything that they need bundled beside them.

# Copies the matching files under `source` to `target` among the modules, in the build tree and in
# the package. Slicer's own macro cannot take files from outside this folder.
function(bundle source target)
  list(TRANSFORM ARGN PREPEND ${source}/ OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files RELATIVE ${source} CONFIGURE_DEPENDS ${patterns})
  foreach(file ${files})
    cmake_path(GET file PARENT_PATH folder)
    configure_file(${source}/${file} ${MODULES_BUILD_DIR}/${target}/${file} COPYONLY)
    install(FILES ${source}/${file}
      DESTINATION ${PACKAGES_INSTALL_DIR}/${target}/${folder} COMPONENT RuntimeLibraries)
  endforeach()
endfunction()

set(root ${PROJECT_SOURCE_DIR})
bundle(${root}/LandmarkDetector/LandmarkDetectorLib LandmarkDetectorLib *.py)
bundle(${root}/LandmarkDetector/landmark_detector landmark_detector *.py *.html)
bundle(${root}/PictorialStructures/pictorial_structures pictorial_structures *.py)
bundle(${root}/StratifiedForestCore/stratified_forest stratified_forest *.py)
bundle(${root}/Resources landmark_detector/Resources Demo/* Models/* Templates/*)
bundle(${root}/Resources Resources Icons/* UI/*)
install(FILES ${root}/LICENSE ${root}/NOTICE
  DESTINATION ${PACKAGES_INSTALL_DIR}/landmark_detector COMPONENT RuntimeLibraries)

foreach(module LandmarkAtlas LandmarkDetector LandmarkTrainer)
  slicerMacroBuildScriptedModule(NAME ${module} SCRIPTS ${module}.py WITH_GENERIC_TESTS)
  if(BUILD_TESTING)
    # The built copy, since the one here would import the library's source, which has no cores.
    set(script ${MODULES_BUILD_DIR}/${module}.py)
    slicer_add_python_unittest(SCRIPT ${script})
    slicer_add_python_unittest(
      SCRIPT ${script} SLICER_ARGS --no-main-window TESTNAME_PREFIX nomainwindow_)
  endif()
endforeach()
