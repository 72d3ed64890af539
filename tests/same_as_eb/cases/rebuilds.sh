# shellcheck shell=bash disable=SC2016,SC2034
# EasyBuild decides what stays of an installation. All of them are read-only.
options=--read-only-installdir
before() {
  software kept-1.0 && software moved-1.0 '$ touch old' && software added-1.0 '$ touch old'
  plain_eb kept-1.0.eb moved-1.0.eb added-1.0.eb
}
change() {
  software moved-1.0 "moduleclass = 'math'" '$ touch new'
  software added-1.0 "keeppreviousinstall = True" '$ touch new'
  list 'kept-1.0:rebuild: no' 'moved-1.0:rebuild: yes' 'added-1.0:force: true'
}
