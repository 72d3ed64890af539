# shellcheck shell=bash disable=SC2016,SC2034
# Two aliases that are built side by side, for a `.modulerc` that somebody has edited.
before() {
  software java-8.1 && alias_of java 8 8.1 && plain_eb java-8.eb
  for file in "$APPS"/modules/all/java/.modulerc*; do
    if [[ $file == *.lua ]]; then comment=--; else comment='#'; fi
    printf '%s twice\n' "$comment" "$comment" >>"$file"
  done
}
change() {
  software java-11.1 && alias_of java 11 11.1
  software java-21.1 && alias_of java 21 21.1
  software app-1.0 "dependencies = [('java', '21')]" '$ java >ran'
  list java-11 app-1.0
}
