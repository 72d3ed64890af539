# shellcheck shell=bash disable=SC2016,SC2034
# Only one group may use it, also after its module has been made again.
options=--disable-rpath
before() {
  software solver-1.0 "group = 'games'"
  sg games "$EB --installpath=$APPS $options easyconfigs/solver-1.0.eb"
  setfacl -m d:g:staff:r-x "$APPS/software/solver"
}
change() {
  software solver-1.0 "group = 'games'" "modextravars = {'LICENCE': '27000@localhost'}"
  software solver-2.0 "group = ('games', 'Ask for a licence')" '$ cp -a bin copy'
  list 'solver-1.0:module-only: true, rebuild: true' solver-2.0
}
