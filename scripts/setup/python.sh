# Finds or fetches Python interpreters, and uv, which installs into them without pip or ensurepip.

# Every interpreter that may exist here, one a line. pyenv's shims are left out: they are slow,
# and work only for the version that is selected.
python_candidates() {
    local directory directories python pyenv=${PYENV_ROOT:-${HOME:-}/.pyenv}
    have pyenv && pyenv=$(pyenv root)
    IFS=: read -ra directories <<<"$PATH"
    for directory in "${directories[@]}" "$pyenv"/versions/3*/bin "$TOOLS"/python-*/bin \
        "$TOOLS"/uv-python/*/bin "${XDG_DATA_HOME:-${HOME:-}/.local/share}"/uv/python/*/bin; do
        case $directory in "$pyenv/shims" | "$VENV/bin" | "$TOOLS/bin" | [!/]* | '') continue ;; esac
        for python in "$directory"/python3.[1-9][0-9] "$directory"/python3; do
            [[ -x $python ]] && printf '%s\n' "$python"
        done
    done
    return 0
}

# find_python CONDITION: prints the first CPython whose (major, minor), `v`, meets the condition.
find_python() {
    local python probe="
import ssl, sqlite3, sys, sysconfig
v = sys.version_info[:2]
usual = sys.implementation.name == 'cpython' and not sysconfig.get_config_var('Py_GIL_DISABLED')
sys.exit(1) if not (usual and $1) else print(sys._base_executable)"
    while IFS= read -r python; do
        "$python" -I -c "$probe" 2>/dev/null </dev/null && return 0
    done < <(python_candidates)
    return 1
}

# fetch_python 3.N: prints the new interpreter's path.
fetch_python() {
    if ! conda_install "python-$1" "python=$1" >&2; then
        install_uv >&2
        say "fetching Python $1 with uv"
        run_uv python install --no-bin --install-dir "$TOOLS/uv-python" "$1" >&2
    fi
    find_python "v == (${1/./, })"
}

# The lock is tested on 3.12. After that, the older the release, the likelier each package has a wheel.
# On 3.13.0, uvloop passes task factories an `eager_start` that asyncio's own one does not take.
gateway_python() {
    find_python 'v == (3, 12)' || find_python 'v == (3, 13) and sys.version_info.micro > 0' ||
        find_python 'v > (3, 13)' || fetch_python 3.12
}

UV=$TOOLS/bin/uv

need_uv() { exclusively install_uv; }

install_uv() {
    local lock=$ROOT/requirements/installer.txt stamp=$TOOLS/uv.installed found
    [[ -x $UV ]] && cmp -s "$lock" "$stamp" && return 0
    say "installing uv into .tools"
    if uv_by_pip; then
        found=$TOOLS/uv/bin/uv
    elif found=$(type -ap uv | grep -vxF -e "$UV" -e "$VENV/bin/uv" | head -n 1) && [[ $found ]]; then
        say "using $found"
    elif conda_install uv uv || { ! python_with pip >/dev/null && apt_install python3-pip && uv_by_pip; }; then
        found=$TOOLS/uv/bin/uv
    else
        die "cannot install uv. It takes pip, uv, micromamba or apt-get, and a package index.$(proxy_hint)"
    fi
    ln -sf "$found" "$UV" && cp "$lock" "$stamp"
}

# python_with MODULE: prints an interpreter that has the module.
python_with() {
    local python
    while IFS= read -r python; do
        "$python" -c "import sys, $1; sys.exit(sys.version_info < (3, 8))" 2>/dev/null </dev/null &&
            printf '%s\n' "$python" && return 0
    done < <(python_candidates)
    return 1
}

uv_by_pip() {
    local python
    if ! python=$(python_with pip); then
        python=$(python_with ensurepip) && "$python" -m venv --clear "$TOOLS/pip" || return 1
        python=$TOOLS/pip/bin/python
    fi
    rm -rf "$TOOLS/uv"
    PIP_REQUIRE_VIRTUALENV=0 PIP_USER=0 PIP_ROOT_USER_ACTION=ignore "$python" -m pip install --quiet \
        --disable-pip-version-check --only-binary :all: --require-hashes --target "$TOOLS/uv" \
        --requirement "$ROOT/requirements/installer.txt"
}

# uv reads none of pip's settings, and a company's mirror is usually named only there.
run_uv() (
    if [[ -z ${UV_DEFAULT_INDEX:-}${UV_INDEX_URL:-} ]]; then
        index=${PIP_INDEX_URL:-}
        if [[ -z $index ]] && python=$(python_with pip); then
            index=$("$python" -m pip config list 2>/dev/null |
                sed -En "s/^(global|install)\.index-url='(.*)'$/\2/p" | tail -n 1)
        fi
        [[ -z $index ]] || export UV_DEFAULT_INDEX=$index
    fi
    export UV_SYSTEM_CERTS=${UV_SYSTEM_CERTS:-1} UV_LINK_MODE=${UV_LINK_MODE:-copy}
    exec "$UV" --quiet "$@"
)

proxy_hint() {
    [[ -z ${https_proxy:-}${HTTPS_PROXY:-} ]] ||
        printf ' A proxy is set: if it is from `gateway env`, run this once in a new shell.'
}
