"""Gitea and Forgejo, used as an ordinary account."""
