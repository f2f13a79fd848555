"""Cell tables, marker files and models."""
