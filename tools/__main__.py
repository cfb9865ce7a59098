import sys

from auditlens.start import main

sys.exit(main())
