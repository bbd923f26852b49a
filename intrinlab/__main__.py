"""`python -m intrinlab` is the `intrinlab` command."""

from intrinlab.cli import main

if __name__ == "__main__":
    main()
