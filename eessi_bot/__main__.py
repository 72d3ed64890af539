from eessi_bot.cli import main

main()
