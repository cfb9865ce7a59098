import sys

from auditlens.cli import main

sys.exit(main())
