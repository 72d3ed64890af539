"""The `det_submit_opts` hook: finding it, and running it apart from the bot."""
