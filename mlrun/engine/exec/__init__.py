"""Execution: runs single fits in threads, in processes or on a cluster, and journals their results."""
