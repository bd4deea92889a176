"""The command line: parse flags, call one verb, render, set the exit status."""
