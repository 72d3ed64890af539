# shellcheck shell=bash disable=SC2016,SC2034
# A stack that colleagues share, with an archive of easyconfigs, and files that are costly to copy.
# Its hook links each module into a second tree, and a part of its archive cannot be written.
options="--umask=002 --set-gid-bit --group-writable-installdir --repositorypath=$APPS/archive"
options+=" --hooks=$TOP/hooks.py"
before() {
  mkdir "$APPS" && chgrp staff "$APPS" && chmod 2775 "$APPS"
  setfacl -m d:g:games:r-x "$APPS"
  cat >"$TOP/hooks.py" <<END
import os
def post_module_hook(self):
    link = '$APPS/modules/featured/%s.lua' % self.full_mod_name
    os.makedirs(os.path.dirname(link), exist_ok=True)
    os.symlink(self.mod_filepath, link)
END
  software tool-1.0 && plain_eb --set-default-module tool-1.0.eb
  chmod a-w "$APPS/archive/tool"
}
change() {
  software tool-2.0 '$ truncate -s 64M holes && echo end >>holes && ln holes bin/twin' \
    '$ mkdir empty && ln -s ../nowhere bin/loose && echo x >"a b" && chmod 440 "a b"'
  software fresh-1.0 "dependencies = [('tool', '2.0')]" "moduleclass = 'bio'"
  list 'fresh-1.0:set-default-module: true'
}
