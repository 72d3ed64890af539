# shellcheck shell=bash disable=SC2034
# What the four scripts share. They run in the job directory.

work=$PWD/work

# Prints the lines of a file as HTML list items, on one line that is safe in a Markdown table
# and in an INI file.
list_items() {
  [[ -f $1 ]] || return 0
  sed -e 's/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g; s/|/\&#124;/g; s/%/\&#37;/g' \
    -e 's,.*,<li>&</li>,' "$1" | tr -d '\n'
}

# Prints the comment_description and status lines for SUCCESS or FAILURE and a file of notes.
verdict() {
  local icon=❌
  [[ $1 == FAILURE ]] || icon=✅
  echo "comment_description = <details><summary>$icon $1</summary><ul>$(list_items "$2")</ul></details>"
  echo "status = $1"
}

# Prints the name of the tarball that bot/build.sh left, or fails.
artefact() {
  cat "$work/artefact" 2>/dev/null
}
