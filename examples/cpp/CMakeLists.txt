cmake_minimum_required(VERSION 3.21)
project(kerneldg_example LANGUAGES CXX)

add_subdirectory(../.. kerneldg)

add_executable(predict predict.cpp)
target_link_libraries(predict PRIVATE kerneldg::core)
