# shellcheck shell=bash disable=SC2016,SC2034
# Software reaches what no easyconfig of its own names. The modules lie outside the install path.
options="--installpath-modules=$TOP/modulefiles"
before() {
  software vendor-1.0
  software macros-1.0 \
    '$ mkdir lib && echo "int f(){return 0;}" | /usr/bin/gcc -xc -shared -o lib/libf.so -'
  software generator-1.0 "builddependencies = [('macros', '1.0')]" \
    '$ echo "sh $EBROOTMACROS/bin/macros" >>bin/generator' \
    '$ echo "int f(); int main(){return f();}" | /usr/bin/gcc -xc - -o bin/linked -lf -Wl,-rpath,$EBROOTMACROS/lib'
  plain_eb vendor-1.0.eb generator-1.0.eb
}
change() {
  software app-1.0 "easyblock = 'Tarball'" "builddependencies = [('generator', '1.0')]" \
    "sources = [{'filename': 'input', 'extract_cmd': 'cp %s %(builddir)s'}]" \
    "dependencies = [('vendor/1.0', EXTERNAL_MODULE)]" '$ generator >made && linked && vendor >>made'
  echo text >easyconfigs/input
  list app-1.0
}
