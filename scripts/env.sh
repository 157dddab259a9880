# Set-up shared by the scripts. Source it from Bash; it moves to the repository's root.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

# Outside the checkout, so that every clone reuses one build of the dependencies.
LAKEMILL_CACHE="${XDG_CACHE_HOME:-$HOME/.cache}/lakemill"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$LAKEMILL_CACHE/target}"
export PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"

# need PROGRAM HOW_TO_GET_IT
need() {
    command -v "$1" >/dev/null || { echo "$1 is needed: $2" >&2; exit 1; }
}

need cargo "install Rust 1.100 or later, with rustup"
need npm "install Node.js 26 or later"
need cc "install a C compiler (Debian: build-essential; macOS: xcode-select --install)"

# use_python [GROUP]
# Puts a dependency group of pyproject.toml on PATH, installing it if the list has changed.
use_python() {
    local group="${1:-dev}"
    local venv="$LAKEMILL_CACHE/venv-$group"
    if ! cmp -s pyproject.toml "$venv/pyproject.toml"; then
        need python3 "install Python 3.11 or later"
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet 'pip>=25.1' # the first to read dependency groups
        "$venv/bin/pip" install --quiet --group "$group"
        cp pyproject.toml "$venv/pyproject.toml"
    fi
    export PATH="$venv/bin:$PATH"
}

# use_debian PROGRAM PACKAGE...
# Installs Debian's packages, unless the program is on PATH.
use_debian() {
    command -v "$1" >/dev/null && return
    need apt-get "install $1 yourself"
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${@:2}" >/dev/null
}

# The browser of the studio's tests. $CHROMIUM may name another build of it.
use_chromium() {
    use_debian "${CHROMIUM:-chromium}" chromium fonts-noto-cjk
}
