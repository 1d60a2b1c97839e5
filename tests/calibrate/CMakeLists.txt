add_subdirectory(int8)
