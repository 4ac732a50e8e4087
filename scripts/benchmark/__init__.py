"""Times whole commands and prints the table that docs/benchmarks.md shows. It needs Linux or macOS."""
