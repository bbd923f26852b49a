#!/usr/bin/env bash
# usage: make-windows-python.sh FOLDER   (on Debian 12, x86-64, with micromamba)
# Makes FOLDER/python: CPython for Windows, under Wine, with MinGW as its C compiler.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
source "$here/debian.sh"
mkdir -p "$1"
cd "$1"

unpack tools wine64 libwine libunwind8 libz-mingw-w64 \
    gcc-mingw-w64-x86-64-win32 binutils-mingw-w64-x86-64 mingw-w64-{common,x86-64-dev}
# Debian's launchers and links name /usr, so the real files take their places.
cp tools/usr/lib/wine/wineserver64 tools/usr/lib/wine/wineserver
cp --remove-destination tools/usr/x86_64-w64-mingw32/lib/zlib1.dll \
    tools/usr/lib/x86_64-linux-gnu/wine/x86_64-windows/

micromamba create --yes --quiet --root-prefix "$PWD/conda" --prefix "$PWD/root" \
    --platform win-64 --channel conda-forge python=3.13
rm root/DLLs/_wmi.pyd # `platform` would ask it about the machine, which Wine cannot answer
python3 -m pip install --quiet --upgrade --target root/Lib/site-packages --python-version 3.13 \
    --only-binary=:all: --platform win_amd64 "numpy>=2.0" "llvmlite>=0.50,<0.51" \
    "unicorn>=2.1.3,<2.2" pyelftools ml_dtypes pytest colorama

cat > python <<END
#!/usr/bin/env bash
set -o pipefail
# Wine's folder holds a link to /, so it stays out of the clone.
export WINEPREFIX=\$(mktemp -d) WINEDEBUG=-all
export LD_LIBRARY_PATH="$PWD/tools/usr/lib/x86_64-linux-gnu"
trap '"$PWD/tools/usr/lib/wine/wineserver" --wait; rm -r "\$WINEPREFIX"' EXIT
# Use Microsoft's C library, which Python brings, and ask for no add-on, menu or debugger.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml,winemenubuilder.exe,winedbg.exe="
export PYTHONPATH="Z:\$PWD" MINGW="$PWD/tools/usr/bin/x86_64-w64-mingw32-gcc-win32"
export CC='"Z:${PWD//\//\\}\\root\\python.exe" -S "Z:${here//\//\\}\\mingw_from_wine.py"'
# Python cannot start unless its standard streams are pipes.
true | "$PWD/tools/usr/lib/wine/wine64" "$PWD/root/python.exe" "\$@" 2>&1 | cat
END
chmod +x python
