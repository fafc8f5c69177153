"""Tensor operations. Those in csrc/ have a CUDA kernel and a CPU version behind one function."""
