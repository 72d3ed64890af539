# shellcheck shell=bash disable=SC2016,SC2034
# A stack that colleagues share, with an archive of easyconfigs, and files that are costly to copy.
options="--umask=002 --set-gid-bit --group-writable-installdir --repositorypath=$APPS/archive"
before() {
  mkdir "$APPS" && chgrp staff "$APPS" && chmod 2775 "$APPS"
  setfacl -m d:g:games:r-x "$APPS"
  software tool-1.0 && plain_eb --set-default-module tool-1.0.eb
}
change() {
  software tool-2.0 '$ truncate -s 64M holes && echo end >>holes && ln holes bin/twin' \
    '$ mkdir empty && ln -s ../nowhere bin/loose && echo x >"a b" && chmod 440 "a b"'
  software fresh-1.0 "dependencies = [('tool', '2.0')]" "moduleclass = 'bio'"
  list 'fresh-1.0:set-default-module: true'
}
