"""GitLab, used as a project's bot or an ordinary account."""
