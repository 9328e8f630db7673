"""`python -m anymass`."""

from anymass.cli import main

main()
