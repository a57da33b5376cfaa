# The C and C++ examples: against a package of the digit model, or else compiling that model as part of the build.
cmake_minimum_required(VERSION 3.18)
project(classify C CXX)

find_package(digits CONFIG QUIET)
if(digits_FOUND)
    set(model digits::digits)
else()
    execute_process(COMMAND crossnn --cmake-dir OUTPUT_VARIABLE crossnn_cmake OUTPUT_STRIP_TRAILING_WHITESPACE)
    include("${crossnn_cmake}/crossnnAddModel.cmake")
    crossnn_add_model(digits MODEL digits/digits.crossnn)
    set(model digits)
endif()

add_executable(classify_c c/classify.c)
add_executable(classify_cpp cpp/classify.cpp)
target_link_libraries(classify_c PRIVATE ${model})
target_link_libraries(classify_cpp PRIVATE ${model})
