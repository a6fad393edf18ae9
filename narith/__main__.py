import sys

from narith.cli import main

sys.exit(main())
