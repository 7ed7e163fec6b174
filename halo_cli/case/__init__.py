"""Read and check a case."""
