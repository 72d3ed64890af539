"""`eessi-bot job-manager`, under the name by which sites start the original bot's."""

import sys

from eessi_bot.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "job-manager")
    main()
