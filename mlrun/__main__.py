"""Lets `python -m mlrun` do what the `mlrun` command does."""

from mlrun.cli.main import main

if __name__ == "__main__":
    main()
