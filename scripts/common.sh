# shellcheck shell=bash
# What the scripts share. Standard output is left to the program that they run.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

install_packages() {
    local missing=() as_root=() package
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    echo "Installing ${missing[*]}"
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}"
} >&2

# build FOLDER TARGET [CMAKE_OPTION]...
build() {
    local folder=$root/$1 target=$2
    shift 2
    install_packages libc6-dev make pkg-config libjansson-dev libpcre2-dev \
        libutf8proc-dev libcmocka-dev zstd \
        glslang-tools libvulkan-dev libvulkan-volk-dev opencl-c-headers ocl-icd-libopencl1
    cmake -S "$root" -B "$folder" --log-level=WARNING "$@" >/dev/null
    cmake --build "$folder" --target "$target" --parallel "$(nproc)" | sed '/Built target/d'
} >&2
