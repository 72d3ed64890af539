"""`eessi-bot run`: many tasks in one job."""
