"""Confines a pull request's code on the bot's host: its hook, and the easyconfigs that are parsed.

The sandbox on a compute node is scripts/job/common/sandbox.py.
"""
