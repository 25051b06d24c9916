# shellcheck shell=sh
# Goes to a new folder with a small source and object for each compiler and linker.
PATH=$PATH:$CARGO_PATH
cd "$(mktemp -d "$PWD/sources.XXXXXX")" || exit
echo 'int other(void); int main(void) { return other(); }' >a.c
echo 'int other(void) { return 0; }' >b.c
echo 'end' >a.f90
echo 'fn main() {}' >a.rs
printf '#include <regex>\nbool is_one() { return regex_match("1", std::regex(".")); }\n' >heavy.cc
gcc -c a.c && gcc -flto -c b.c -o lto.o && aarch64-linux-gnu-as /dev/null -o arm.o

# beside_a_compiler STAND-IN COMMAND...: prints `ended` after the command, and `done` after the stand-in.
beside_a_compiler() {
    "$1" 150 1200 &
    until grep -q 'RssAnon:.*[0-9]\{4\} kB' /proc/$!/status; do sleep 0.01; done
    shift
    "$@" >/dev/null
    echo ended
    wait $!
}
