"""C++ and CUDA sources, shipped as data and compiled on first use."""
