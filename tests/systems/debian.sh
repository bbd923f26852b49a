# shellcheck shell=bash
# Unpacks Debian's packages into a folder. It needs no root, and installs nothing.

# usage: private_apt ARCHITECTURE ARGUMENTS...   It keeps its state in ./apt-ARCHITECTURE.
private_apt() {
    local architecture=$1 state=$PWD/apt-$1
    shift
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    apt-get -qq -o APT::Architecture="$architecture" -o APT::Architectures="$architecture" \
        -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" \
        -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)" "$@"
}

# usage: unpack_with_dependencies ARCHITECTURE FOLDER PACKAGES...
unpack_with_dependencies() {
    local architecture=$1 folder=$2 package
    shift 2
    private_apt "$architecture" update
    private_apt "$architecture" install --download-only --no-install-recommends "$@"
    for package in "apt-$architecture"/archives/*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -r "apt-$architecture"
}

# usage: unpack FOLDER PACKAGES...   These are for this machine, and use its libraries.
unpack() {
    local architecture folder=$1 package
    architecture=$(dpkg --print-architecture)
    shift
    private_apt "$architecture" update
    private_apt "$architecture" download "$@"
    for package in ./*.deb; do
        dpkg-deb --extract "$package" "$folder"
    done
    rm -r "apt-$architecture" ./*.deb
}
