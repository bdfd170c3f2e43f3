# shellcheck shell=bash disable=SC2154 # the variables come from common.sh and tools/test
# The stages of tools/test. Each test ends as one line of $work/passed or $work/failed.

pass() { printf '%s\n' "$1" >>"$work/passed"; }
fail() { printf '%s\n' "$1" | tee -a "$work/failed" | sed 's/^/FAILED /'; }
is_wanted() { [[ $1 = *"$name"* ]]; }

# check NAME COMMAND...: one test, whose output is shown if it fails.
check() {
    local title=$1 output
    shift
    is_wanted "$title" || return 0
    if output=$("$@" 2>&1); then
        pass "$title"
    else
        printf '%s\n' "$output"
        fail "$title"
    fi
}

# sources NAME-PATTERN [FIRST-LINE-PATTERN]: the project's files of one language.
sources() {
    local file line
    find .ci bindings examples packaging src tests tools -type f -not -path 'tests/fuzz/corpus/*' -not -path '*/__pycache__/*' | sort |
        while read -r file; do
            read -r line <"$file" || true
            if [[ $file =~ $1 || ($# -gt 1 && $line =~ ^#!.*$2) ]]; then echo "$file"; fi
        done
}

# Its compile_commands.json has every C file but the BPF programs, with flags that clang understands.
configure_clang() {
    CC=clang configure clang -Db_sanitize=address,undefined -Db_lundef=false -Dstatic_init=false -Dtests=true \
        -Dfuzzers=true
}

tidy() {
    local output flags=(-p "$builds/clang")
    # BPF has no way to an address but through an integer, and BPF_CORE_READ() takes the size of pointers.
    [[ $1 != *.bpf.c ]] || flags=("--checks=-performance-no-int-to-ptr,-bugprone-sizeof-expression" -- --target=bpf -O2 -I src
        -idirafter /usr/include -idirafter "/usr/include/$(gcc -print-multiarch)")
    output=$(clang-tidy --quiet "$1" "${flags[@]}" 2>&1) && return
    grep -v 'warnings generated' <<<"$output"
    return 1
}

tidy_all() {
    configure_clang
    export -f tidy
    export builds
    # shellcheck disable=SC2016 # for the inner shell
    sources '\.c$' | xargs -P "$(nproc)" -n 1 bash -c 'tidy "$1"' tidy
}

stage_lint() {
    local c shell python typed
    mapfile -t c < <(sources '\.[ch]$')
    mapfile -t shell < <(sources '\.sh$' 'sh$')
    mapfile -t python < <(sources '\.py$' python)
    mapfile -t typed < <(printf '%s\n' "${python[@]}" | grep -v '^tests/')

    check clang-format clang-format --dry-run --Werror "${c[@]}"
    check shellcheck shellcheck -x "${shell[@]}"
    check flake8 flake8 "${python[@]}"
    check mypy mypy --strict --scripts-are-modules --cache-dir "$builds/mypy" "${typed[@]}"
    check clang-tidy tidy_all
}

run_unit_program() {
    local title=${1##*/} status=0 planned=0 seen=0 failures=0 line
    CMOCKA_MESSAGE_OUTPUT=TAP timeout 300 "$1" >"$work/log" 2>&1 || status=$?

    while read -r line; do
        if [[ $line =~ ^1\.\.([0-9]+)$ ]]; then
            planned=$((planned + BASH_REMATCH[1]))
        elif [[ $line =~ ^(not )?ok\ [0-9]+\ (- )?(.*) ]]; then
            seen=$((seen + 1))
            set -- "$title: ${BASH_REMATCH[3]}"
            if [[ $line = not* || $line = *'# SKIP'* ]]; then
                failures=$((failures + 1))
                if is_wanted "$1"; then fail "$1"; fi
            elif is_wanted "$1"; then
                pass "$1"
            fi
        fi
    done <"$work/log"

    # A sanitiser ends the program in the middle of a test, or finds a leak after the last.
    if [ "$seen" = 0 ] || [ "$seen" != "$planned" ] || { [ "$status" != 0 ] && [ "$failures" = 0 ]; }; then
        failures=1
        fail "$title: ended with status $status after $seen of $planned tests"
    fi
    [ "$failures" = 0 ] || grep -av '^ok ' "$work/log" || true
}

stage_unit() {
    local file
    build_sanitize
    # By source file, so that one that meson.build does not list fails.
    for file in tests/unit/test-*.c; do
        run_unit_program "$builds/sanitize/${file%.c}"
    done
}

# New inputs go to the first directory, and one that fails to the build directory: never into the checkout.
fuzz() {
    local found=$work/corpus-$1
    mkdir "$found"
    "$builds/clang/tests/fuzz/fuzz-$1" -seed=1 -runs="$runs" -max_len=4096 -timeout=20 -verbosity=0 \
        -artifact_prefix="$builds/clang/fuzz-$1-" "$found" "tests/fuzz/corpus/$1"
}

stage_fuzz() {
    local file targets=()
    for file in tests/fuzz/fuzz-*.c; do
        if is_wanted "${file%.c}"; then targets+=("${file%.c}"); fi
    done
    [ ${#targets[@]} -gt 0 ] || return 0

    configure_clang
    quietly ninja -C "$builds/clang" --quiet "${targets[@]}"
    for file in "${targets[@]}"; do
        check "$file" fuzz "${file#*/fuzz-}"
    done
}

is_hardened() {
    local facts status=0
    facts=$(readelf --wide --program-headers --dynamic --syms "$1")
    [[ $1 = *.so ]] || grep -qE 'FLAGS_1.* PIE' <<<"$facts" || { echo "not position-independent" && status=1; }
    grep -q GNU_RELRO <<<"$facts" || { echo "no RELRO" && status=1; }
    grep -qE 'FLAGS.*(BIND_| )NOW' <<<"$facts" || { echo "lazy binding, so only partial RELRO" && status=1; }
    grep -qE 'GNU_STACK.* RW ' <<<"$facts" || { echo "an executable stack" && status=1; }
    grep -q __stack_chk_fail <<<"$facts" || { echo "no stack protector" && status=1; }
    return "$status"
}

stage_hardening() {
    local file
    build strict -Dwerror=true
    quietly meson install -C "$builds/strict" --no-rebuild --destdir "$work/installed"
    while read -r file; do
        if cmp -s -n 4 "$work/installed/$file" <(printf '\177ELF'); then
            check "hardening of /$file" is_hardened "$work/installed/$file"
        fi
    done < <(find "$work/installed" -type f -printf '%P\n' | sort)
}

# Prints the path of a minimal Debian root, for the slow tests to import. The guest has no network to make one with.
debian_root() {
    local file=$cache/debian-root.tar mirror
    if [ ! -e "$file" ]; then
        mirror=$(debian_mirror)
        mkdir -p "$cache"
        quietly as_root mmdebstrap --mode=unshare --variant=apt --include=passwd --format=tar bookworm "$file.new" \
            ${mirror:+"$mirror"}
        mv "$file.new" "$file"
    fi
    printf '%s\n' "$file"
}

# Prints the path of the official MCP SDK's client as one file, which the guest's Node can load without a network.
mcp_sdk() {
    local source=tests/system/mcp-sdk directory
    directory=$cache/mcp-sdk-$(cat "$source"/{package-lock.json,entry.js} | sha256sum | cut -c -16)
    if [ ! -e "$directory/mcp-sdk.cjs" ]; then
        command -v npm >/dev/null || install_packages npm
        cp -R "$source" "$work/mcp-sdk"
        quietly npm ci --prefix "$work/mcp-sdk" --ignore-scripts --no-audit --no-fund
        quietly "$work/mcp-sdk/node_modules/.bin/esbuild" "$work/mcp-sdk/entry.js" --bundle --minify --platform=node \
            --target=node18 --outfile="$directory/new.cjs"
        mv "$directory/new.cjs" "$directory/mcp-sdk.cjs"
    fi
    printf '%s\n' "$directory/mcp-sdk.cjs"
}

# run_system_tests later|only [VM OPTION...]: one boot, without or with the tests that start a microVM.
run_system_tests() {
    local status=0 outcome title place=$work/$1
    mkdir -p "$place"
    tools/vm run --timeout "$timeout" --return "$place" "${vm_options[@]}" "${@:2}" tools/guest/run-tests "${files[@]}" -- \
        --nested="$1" -k "$name" "${pytest_arguments[@]}" || status=$?
    [ -e "$place/outcomes" ] || return $((status ? status : 1))

    while read -r outcome title; do
        case $outcome in
        passed) pass "$title" ;;
        nested) ;;
        *) fail "$title ($outcome)" >/dev/null ;;
        esac
    done <"$place/outcomes"
    # pytest gives 1 for failed tests, which are counted already, and 5 if it selected none.
    case $status in
    1) grep -qvE '^(passed|nested) ' "$place/outcomes" ;;
    5) ;;
    *) return "$status" ;;
    esac
}

stage_system() {
    local status attempt files=(tests/system)
    if "$slow"; then
        vm_options+=(--with chromium --with golang-go --with default-jdk-headless)
        install_packages vm
        files+=("$(debian_root)")
    else
        # First, so that a caller's own -m wins.
        pytest_arguments=(-m 'not slow' "${pytest_arguments[@]}")
    fi
    files+=("$(mcp_sdk)")

    run_system_tests later
    grep -qs '^nested ' "$work/later/outcomes" || return 0
    # An emulated guest that runs a virtual machine can freeze as a whole. So those tests have a boot of their own,
    # which is repeated after that, and never after a failed test.
    for attempt in 1 2 3; do
        run_system_tests only --one-cpu --watchdog && return || status=$?
        [ "$status" = 121 ] || break
        say "the guest froze in attempt $attempt at the microVM tests"
    done
    return "$status"
}
