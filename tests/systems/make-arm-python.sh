#!/usr/bin/env bash
# usage: make-arm-python.sh FOLDER   (on Debian 12, x86-64)
# Makes FOLDER/python: CPython for AArch64, on a Neoverse N1 that qemu-user emulates.
set -euo pipefail
source "$(dirname "$0")/debian.sh"
mkdir -p "$1"
cd "$1"

unpack tools qemu-user-static {gcc-12,cpp-12,binutils}-aarch64-linux-gnu \
    {libgcc-12-dev,libgcc-s1,libc6,libc6-dev,linux-libc-dev}-arm64-cross
unpack_with_dependencies arm64 root python3 libstdc++6 zlib1g
python3 -m pip install --quiet --upgrade --target site --python-version 3.11 --only-binary=:all: \
    --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 \
    --platform manylinux2014_aarch64 "numpy>=2.0" "llvmlite>=0.50,<0.51" ml_dtypes pytest

# qemu looks for each file in root/ first. Without this one, LLVM would read the host's.
mkdir -p root/proc
cat > root/proc/cpuinfo <<END
processor	: 0
Features	: fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm lrcpc dcpop asimddp
CPU implementer	: 0x41
CPU part	: 0xd0c
END

mkdir -p bin
cat > bin/cc <<END
#!/bin/sh
LD_LIBRARY_PATH="$PWD/tools/usr/lib/x86_64-linux-gnu" \\
    exec "$PWD/tools/usr/bin/aarch64-linux-gnu-gcc-12" --sysroot="$PWD/tools" "\$@"
END
# With -0, sys.executable is this script, so that child processes start through qemu too.
cat > python <<END
#!/bin/sh
export PYTHONHOME="$PWD/root/usr" PYTHONPATH="\$PWD:$PWD/site:\$PYTHONPATH" PATH="$PWD/bin:\$PATH"
exec "$PWD/tools/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$PWD/root" -0 "$PWD/python" \\
    "$PWD/root/usr/bin/python3.11" "\$@"
END
chmod +x bin/cc python
