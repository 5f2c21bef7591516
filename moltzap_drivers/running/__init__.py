"""Moving a machine's bytes: the work that all runners share, and a reactor for each I/O style."""
