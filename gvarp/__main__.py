import sys

from gvarp.cli.main import main

sys.exit(main())
