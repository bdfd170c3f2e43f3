# shellcheck shell=bash disable=SC2154 # the variables come from common.sh and tools/test
# The stage "install" of tools/test.

# build_clone DIRECTORY ARCHIVE: clones the commit, builds it with meson's defaults, and leaves only an archive of it.
build_clone() {
    rm -rf "$1"
    quietly git clone "file://$top" "$1"
    quietly meson setup "$1/build" "$1"
    quietly meson compile -C "$1/build"
    tar -c -P -f "$2" --exclude=.git --exclude='*.o' --exclude='*.a' "$1"
    rm -rf "$1"
}

stage_install() {
    local suite outcome title clone=$builds/clone meson
    meson=$(/usr/bin/python3 -c 'import mesonbuild; print(*mesonbuild.__path__)')
    build_clone "$clone" "$work/clone.tar"

    for suite in "${suites[@]}"; do
        rm -rf "$work/debs" "$work/outcomes"
        mkdir "$work/debs"
        tools/package "$suite" | xargs -d '\n' cp -t "$work/debs"
        tools/vm run --bare --suite "$suite" --timeout "$timeout" --return "$work" tests/install/run "$work/debs" \
            "$work/clone.tar" "$meson" -- "$clone"
        while read -r outcome title; do
            if [ "$outcome" = passed ]; then pass "$title"; else fail "$title" >/dev/null; fi
        done <"$work/outcomes"
    done
}
