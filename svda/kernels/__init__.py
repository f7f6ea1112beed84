"""What makes the maths fast: threads, compiled loops, and direct calls to BLAS and libsvm."""
