"""Keep each live stack equal to git: compare it with a branch, fill it, and undo a mistake."""
