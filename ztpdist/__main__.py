import os
import sys

# `python -m` puts the working folder first, where a stray numpy.py would pass for the real one.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from ztpdist.cli import main

sys.exit(main())
