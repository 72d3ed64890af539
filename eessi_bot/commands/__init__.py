"""One module per subcommand of `eessi-bot`."""
