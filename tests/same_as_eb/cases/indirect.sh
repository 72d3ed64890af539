# shellcheck shell=bash disable=SC2016,SC2034
# Installed modules load what is built here: an alias that moves, and one that somebody has removed.
# One of them is licensed to a group that the account is in.
options=--disable-rpath
before() {
  software java-11.1 && alias_of java 11 11.1 && software lost-1.0
  software tool-1.0 "dependencies = [('java', '11')]" "group = 'games'"
  software other-1.0 "dependencies = [('lost', '1.0')]"
  plain_eb java-11.eb other-1.0.eb
  sg games "$EB --installpath=$APPS $options easyconfigs/tool-1.0.eb"
  rm -r "$APPS"/software/lost "$APPS"/modules/*/lost
}
change() {
  software java-11.2 && alias_of java 11 11.2
  software app-1.0 "dependencies = [('tool', '1.0')]" '$ java >ran'
  software late-1.0 "dependencies = [('other', '1.0')]" '$ lost >ran'
  list 'java-11:rebuild: true' app-1.0 lost-1.0 late-1.0
}
