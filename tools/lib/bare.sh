# shellcheck shell=bash disable=SC2154 # top and cache come from common.sh
# Builds the bare guest: a Debian with no compiler and nothing of cordon's, whose apt source is a directory that holds
# what cordon depends on. Needs image.sh.

BARE_PACKAGES='systemd systemd-sysv udev dbus kmod passwd python3 linux-image-cloud-amd64 busybox-static tiny-initramfs'

# stock_repository ROOT PACKAGE...: leaves ROOT with one apt source, /srv/packages, which holds those and their needs.
stock_repository() {
    local root=$1
    shift
    quietly as_root chroot "$root" apt-get install -y --download-only --no-install-recommends "$@"
    # shellcheck disable=SC2016 # for the inner shell
    quietly as_root sh -e -c 'cd "$0"
        mkdir srv/packages
        mv var/cache/apt/archives/*.deb srv/packages
        rm -rf var/lib/apt/lists/* etc/apt/sources.list.d/* etc/apt/apt.conf.d/99mmdebstrap var/cache/apt/*.bin
        echo "deb [trusted=yes] file:/srv/packages ./" >etc/apt/sources.list
        cd srv/packages && dpkg-scanpackages . >Packages' "$root"
    quietly as_root chroot "$root" apt-get update
}

make_bare_image() {
    local suite=$1 directory=$2 root=$2/root version mirror
    shift 2
    mirror=$(debian_mirror)
    as_root rm -rf "$directory"
    mkdir -p "$directory"
    quietly as_root mmdebstrap --mode=unshare --variant=minbase --include="$BARE_PACKAGES" --skip=cleanup/apt/lists \
        "$suite" "$root" ${mirror:+"$mirror"}
    version=$(ls "$root/usr/lib/modules")
    cp "$root/boot/vmlinuz-$version" "$directory/kernel"
    make_initramfs "$root" "$version" "$directory/initramfs"
    stock_repository "$root" "$@"
    quietly as_root chroot "$root" sh -e -c 'echo cordon-vm >/etc/hostname
        echo 127.0.0.1 localhost cordon-vm >/etc/hosts
        systemd-machine-id-setup
        systemctl mask getty.target timers.target e2scrub_reap.service ldconfig.service'
    quietly as_root mkfs.ext4 -q -d "$root" -E lazy_itable_init=0 "$directory/disk" 32G
    as_root chown "$(id -u)" "$directory/disk"
    as_root rm -rf "$root"
    touch "$directory/complete"
}

# bare_image SUITE: prints the directory that holds kernel, initramfs and disk.
bare_image() {
    local suite=$1 stock hash directory
    mapfile -t stock < <(packages runtime && echo python3-jeepney)
    hash=$(cat - "$top/tools/lib/"{image,bare}.sh "$top/tools/guest/init" <<<"${stock[*]}" | sha256sum)
    directory=$cache/$suite-bare-${hash:0:16}
    mkdir -p "$cache"
    (
        flock 9
        [ -e "$directory/complete" ] && exit
        say "building the bare $suite guest in $directory; this takes a few minutes, once"
        make_bare_image "$suite" "$directory" "${stock[@]}"
    ) 9>"$directory.lock"
    printf '%s\n' "$directory"
}
