# shellcheck shell=bash disable=SC2154 # top and cache come from common.sh
# Builds the guest's root disk, kernel and initramfs, once for each set of inputs.

# The host's own Debian mirror, or nothing, which leaves mmdebstrap its default.
debian_mirror() {
    # shellcheck disable=SC2016 # apt expands this
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

# make_initramfs ROOT VERSION FILE: busybox, the disk driver and tools/guest/init.
make_initramfs() {
    local root=$1 version=$2 file=$3 tree module number=10
    tree=$(mktemp -d)
    mkdir "$tree/bin" "$tree/dev" "$tree/modules" "$tree/root"
    cp "$root/usr/bin/busybox" "$tree/bin/"
    cp "$top/tools/guest/init" "$tree/"
    for module in $(as_root chroot "$root" modprobe -S "$version" -a --show-depends virtio_pci virtio_blk ext4 |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
        number=$((number + 1))
        xz -dcf "$root$module" >"$tree/modules/$number.ko"
    done
    (cd "$tree" && find . | cpio --quiet -o -H newc -R 0:0) >"$file"
    rm -r "$tree"
}

make_image() {
    local suite=$1 directory=$2 wanted=$3 root=$2/root version mirror
    mirror=$(debian_mirror)
    as_root rm -rf "$directory"
    mkdir -p "$directory"
    quietly as_root mmdebstrap --mode=unshare --variant=minbase --include="$wanted" \
        --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
        "$suite" "$root" ${mirror:+"$mirror"}
    version=$(ls "$root/usr/lib/modules")
    cp "$root/boot/vmlinuz-$version" "$directory/kernel"
    make_initramfs "$root" "$version" "$directory/initramfs"
    quietly as_root chroot "$root" sh -e -c "$(cat "$top/tools/guest/customize")"
    quietly as_root mkfs.ext4 -q -d "$root" -E lazy_itable_init=0 "$directory/disk" 32G
    as_root chown "$(id -u)" "$directory/disk"
    as_root rm -rf "$root"
    touch "$directory/complete"
}

# guest_image SUITE [PACKAGE...]: prints the directory that holds kernel, initramfs and disk.
guest_image() {
    local suite=$1 wanted hash directory
    shift
    wanted="$(packages runtime guest | xargs) $*"
    hash=$(cat - "$top/tools/lib/image.sh" "$top/tools/guest/init" "$top/tools/guest/customize" <<<"$wanted" | sha256sum)
    directory=$cache/$suite-${hash:0:16}
    mkdir -p "$cache"
    (
        flock 9
        [ -e "$directory/complete" ] && exit
        say "building the $suite guest in $directory; this takes a few minutes, once"
        make_image "$suite" "$directory" "$wanted"
    ) 9>"$directory.lock"
    printf '%s\n' "$directory"
}
