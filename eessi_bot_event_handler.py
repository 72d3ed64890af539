"""`eessi-bot event-handler`, under the name by which sites start the original bot's."""

import sys

from eessi_bot.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "event-handler")
    main()
