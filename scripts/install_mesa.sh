#!/usr/bin/env bash
# MuJoCo needs EGL to draw without a screen. Installs Mesa's when root, or else says how to.
set -euo pipefail

[ "$(uname)" = Linux ] || exit 0
if ! command -v dpkg-query >/dev/null; then
    echo "If rendering fails, install Mesa's EGL and DRI packages for your distribution." >&2
    exit 0
fi

missing=()
for package in libegl1 libegl-mesa0 libgl1-mesa-dri libopengl0 libgl1; do
    status=$(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null || true)
    [[ $status == installed* ]] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

if [ "$(id -u)" = 0 ]; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes "${missing[@]}"
else
    echo "Mesa's EGL is missing. If rendering fails, run: sudo apt-get install ${missing[*]}" >&2
fi
