"""Provides tensor operations, most with a CUDA kernel and a CPU version behind one function."""
