# shellcheck shell=bash disable=SC2034 # the variables are for those who source this
# What the scripts in tools/ share: where things are, and how packages and builds come to exist.

top=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${CORDON_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cordon}
builds=${CORDON_BUILD:-$top/build}

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit 125
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Runs a command and shows its output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) && return
    printf '%s\n' "$output" >&2
    die "failed: $*"
}

# Prints the packages of the named sections of tools/packages.list, one a line.
packages() {
    awk -v wanted=" $* " '
        /^\[/ { on = index(wanted, " " substr($1, 2, length($1) - 2) " "); next }
        on && !/^#/ { for (i = 1; i <= NF; i++) print $i }' "$top/tools/packages.list"
}

install_packages() {
    local package installed missing=()
    command -v dpkg-query >/dev/null ||
        die "this script installs with apt; elsewhere, install the equivalents of tools/packages.list and use meson"
    # A renamed package provides its old name.
    installed=$(dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides}\n' | sed -n 's/^installed //p' |
        tr -s ' ,' '\n')
    for package in $(packages "$@"); do
        grep -qxF "$package" <<<"$installed" || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    say "installing ${missing[*]}"
    # A third-party source that cannot be reached must not stop us: the install says what is missing.
    as_root apt-get update >/dev/null 2>&1 </dev/null || true
    quietly as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends "${missing[@]}"
}

# configure NAME [MESON OPTION...]: sets up $builds/NAME, or brings its build files up to date.
configure() {
    local directory=$builds/$1
    shift
    [ -e "$directory/build.ninja" ] || quietly meson setup --prefix=/usr "$@" "$directory" "$top"
    quietly ninja -C "$directory" build.ninja
}

# build NAME [MESON OPTION...]: configures and compiles.
build() {
    configure "$@"
    quietly ninja -C "$builds/$1" --quiet
}

build_plain() { build plain; }
build_sanitize() { build sanitize -Db_sanitize=address,undefined -Dstatic_init=false -Dtests=true -Dwerror=true; }
