#!/usr/bin/env python3
from maskgov.cli import main

if __name__ == "__main__":
    main()
