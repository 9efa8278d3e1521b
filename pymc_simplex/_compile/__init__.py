"""What all kernels are built from: compilation, vector arithmetic and small matrices."""
