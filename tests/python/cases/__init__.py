"""Cases for test_ops.py, a file for each family of ops."""
