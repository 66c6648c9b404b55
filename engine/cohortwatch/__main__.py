"""`python -m cohortwatch` is the `cohortwatch` command."""

from cohortwatch.cli import main

if __name__ == "__main__":
    main()
