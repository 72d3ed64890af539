# shellcheck shell=bash disable=SC2016,SC2034
# Two versions share their files, and a hidden module needs one.
data() {
  software "genome-$1" "easyblock = 'Dataset'" 'postinstallcmds = []' \
    "data_sources = [{'filename': name, 'extract_cmd': 'cp %s .'} for name in ('same', 'v$1')]" \
    "sanity_check_paths = {'files': ['same'], 'dirs': []}"
  echo same >easyconfigs/same && echo "$1" >"easyconfigs/v$1"
}
before() { data 1 && plain_eb genome-1.eb; }
change() {
  data 2
  software app-1.0 "dependencies = [('genome', '2')]" 'hidden = True' '$ cat $EBROOTGENOME/* >read || true'
  list app-1.0
}
