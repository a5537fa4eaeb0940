# A project of its own, for an installed Ferrule:  cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(toy_provider LANGUAGES CXX)

find_package(ferrule 0.1 REQUIRED)

add_executable(toy_provider toy_provider.cpp)
target_link_libraries(toy_provider PRIVATE ferrule::ferrule)
