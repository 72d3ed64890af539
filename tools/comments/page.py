"""Comments as a web page that stands alone."""

from collections.abc import Sequence

from markdown_it import MarkdownIt

# A result's description is HTML from the repository. A forge filters it; here the policy does.
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src 'self' file:; style-src 'unsafe-inline'">
<title>eessi-bot report</title>
<style>
body {{ font: 14px/1.5 system-ui, sans-serif; max-width: 56rem; margin: 1rem auto; }}
article {{ border: 1px solid #d1d9e0; border-radius: 6px; padding: 0 1rem 1rem; margin: 1rem; }}
table {{ border-collapse: collapse; margin: 1rem 0 0; }}
th, td {{ border: 1px solid #d1d9e0; padding: 4px 12px; text-align: left; }}
code, pre {{ background: #f0f1f2; border-radius: 4px; padding: 2px 4px; font-size: 88%; }}
code {{ overflow-wrap: anywhere; }}
pre {{ overflow-x: auto; padding: 8px; }}
img {{ max-width: 100%; }}
summary {{ cursor: pointer; }}
</style>
{articles}
</html>
"""


def page(comments: Sequence[str]) -> str:
    markdown = MarkdownIt("commonmark", {"breaks": True}).enable("table")
    articles = (f"<article>\n{markdown.render(body)}</article>" for body in comments)
    return _PAGE.format(articles="\n".join(articles))
