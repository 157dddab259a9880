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

need cargo "install Rust 1.95 or later, with rustup"
need npm "install Node.js 20.19 or later"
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

# Installs the browser of the studio's tests, unless there is one on PATH or in $CHROMIUM.
use_chromium() {
    if [[ -z ${CHROMIUM:-} ]] && ! command -v chromium >/dev/null; then
        need apt-get "install Chromium, and name its program in CHROMIUM"
        local as_root=()
        ((EUID == 0)) || as_root=(sudo)
        "${as_root[@]}" apt-get update -qq
        "${as_root[@]}" apt-get install -qq --no-install-recommends chromium fonts-noto-cjk >/dev/null
    fi
}
