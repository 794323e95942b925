"""`python -m namzu_store.cli`, by which a service names the very Python that installed it."""

from namzu_store.cli.main import main

if __name__ == "__main__":
    main()
