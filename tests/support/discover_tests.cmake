# ctest reads this when it starts. It stands in for gtest_discover_tests, which has ctest take a test for skipped if its
# output holds "[  SKIPPED ]" anywhere, even if the test failed. No property can take that rule back.

# add_tests_of(PROGRAM LABEL [VARIABLE=VALUE...])
# Adds each test of a program that has support/main.cpp.
function(add_tests_of program label)
  execute_process(COMMAND env ${ARGN} ${program} --gtest_list_tests
    OUTPUT_VARIABLE listing ERROR_QUIET RESULT_VARIABLE status TIMEOUT 60)
  if(NOT status EQUAL 0)
    get_filename_component(name ${program} NAME)
    add_test(${name}.ListsItsTests env ${ARGN} ${program} --gtest_list_tests)
    set_tests_properties(${name}.ListsItsTests PROPERTIES LABELS ${label} TIMEOUT 60)
    return()
  endif()

  # A suite's line is followed by an indented line for each of its tests. Comments show their parameters.
  string(REGEX REPLACE " *#[^\n]*" "" listing "${listing}")
  string(REGEX MATCHALL "[^\n]+" lines "${listing}")
  foreach(line IN LISTS lines)
    if(line MATCHES "^  (.+)")
      set(name ${suite}${CMAKE_MATCH_1})
      add_test(${name} env ${ARGN} ${program} --gtest_filter=${name})
      set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 400 SKIP_RETURN_CODE 77)
    else()
      set(suite ${line})
    endif()
  endforeach()
endfunction()
