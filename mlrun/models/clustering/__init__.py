"""Clustering methods. Each labels its training rows and can assign new ones; noise is -1."""
