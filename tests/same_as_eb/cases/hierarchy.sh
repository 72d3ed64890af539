# shellcheck shell=bash disable=SC2016,SC2034
# One short name on two levels, and a compiler whose level exists only in staging.
options='--module-naming-scheme=HierarchicalMNS --disable-rpath'
before() {
  software binutils-2.40 '$ cp bin/binutils bin/ld'
  software GCCcore-12.0 "moduleclass = 'compiler'"
  software binutils-2.40-GCCcore-12.0 "toolchain = {'name': 'GCCcore', 'version': '12.0'}" \
    '$ cp bin/binutils bin/ld'
  plain_eb binutils-2.40.eb binutils-2.40-GCCcore-12.0.eb
}
change() {
  software GCC-12.0 "moduleclass = 'compiler'" \
    "dependencies = [('GCCcore', '12.0'), ('binutils', '2.40', '', ('GCCcore', '12.0'))]"
  software app-1.0-GCC-12.0 "toolchain = {'name': 'GCC', 'version': '12.0'}" '$ ld >linked-by'
  list app-1.0-GCC-12.0
}
