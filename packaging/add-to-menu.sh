#!/bin/sh
# Adds the standalone app, where it lies now, to this user's applications menu.
set -eu
app=$(cd "$(dirname "$0")" && pwd)
menu=${XDG_DATA_HOME:-$HOME/.local/share}/applications
mkdir -p "$menu"
{
    grep -v -e '^Exec=' -e '^Icon=' "$app/wsau.desktop"
    printf 'Exec="%s/wsau" gui %%f\nIcon=%s/wsau.svg\n' "$app" "$app"
} >"$menu/wsau.desktop"
echo "wsau is now in the applications menu."
