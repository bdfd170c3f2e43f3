# shellcheck shell=bash disable=SC2154 # cache comes from common.sh
# A root of another Debian release to build packages in, made once. Needs image.sh.

# build_root SUITE: prints its directory.
build_root() {
    local suite=$1 root=$cache/$1-build mirror
    if [ ! -e "$root/complete" ]; then
        say "making a $suite root in $root; this takes a few minutes, once"
        mirror=$(debian_mirror)
        mkdir -p "$cache"
        as_root rm -rf "$root"
        quietly as_root mmdebstrap --mode=unshare --variant=buildd \
            --include="$(packages build package | xargs) ccache" "$suite" "$root" ${mirror:+"$mirror"}
        as_root touch "$root/complete"
    fi
    printf '%s\n' "$root"
}

# in_root ROOT DIRECTORY COMMAND...: runs it there, in DIRECTORY, which is seen as /build. The mounts end with it.
in_root() {
    # shellcheck disable=SC2016 # for the inner shell
    as_root unshare --mount sh -e -c 'root=$0
        mkdir -p "$root/build"
        mount --bind "$1" "$root/build"
        mount --rbind /dev "$root/dev"
        mount --rbind /proc "$root/proc"
        shift
        exec chroot "$root" env -i -C /build PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8 "$@"' "$@"
}
