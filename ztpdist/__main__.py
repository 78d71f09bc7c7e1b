import sys

from ztpdist.cli import main

sys.exit(main())
