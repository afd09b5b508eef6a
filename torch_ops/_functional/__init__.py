"""The functions that the package exports, by family."""
