#!/usr/bin/env bash
# Builds static binaries, and a .deb for each Linux one, into dist/release.
# Usage: deploy/release.sh VERSION [OS/ARCH ...]
set -euo pipefail
cd "$(dirname "$0")/.."
umask 022

version=${1:-}
[[ $version =~ ^[0-9][0-9A-Za-z.+~]*$ ]] || {
	echo "usage: $0 VERSION [OS/ARCH ...], with a version such as 0.1.0" >&2
	exit 2
}
shift
(($#)) || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
out=${OUT:-dist/release}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

build() {
	CGO_ENABLED=0 GOOS=$1 GOARCH=$2 go build -trimpath -ldflags "-s -w -X main.release=$version" -o "$3" ./cmd/weir
}

package() {
	local arch=$1 binary=$2 root=$work/$1
	install -D "$binary" "$root/usr/bin/weir"
	install -Dm644 deploy/debian/weir.service "$root/lib/systemd/system/weir.service"
	install -Dm644 deploy/debian/weir.yaml "$root/etc/weir/weir.yaml"
	install -Dm644 LICENSE "$root/usr/share/doc/weir/copyright"
	"$work/weir" completion bash | install -Dm644 /dev/stdin "$root/usr/share/bash-completion/completions/weir"
	"$work/weir" completion zsh | install -Dm644 /dev/stdin "$root/usr/share/zsh/vendor-completions/_weir"
	"$work/weir" completion fish | install -Dm644 /dev/stdin "$root/usr/share/fish/vendor_completions.d/weir.fish"
	install -Dt "$root/DEBIAN" deploy/debian/{postinst,prerm,postrm}
	echo /etc/weir/weir.yaml >"$root/DEBIAN/conffiles"
	sed "s/@VERSION@/$version/; s/@ARCH@/$arch/" deploy/debian/control >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/weir_${version}_$arch.deb" >/dev/null
}

build "$(go env GOHOSTOS)" "$(go env GOHOSTARCH)" "$work/weir" # writes the completions
for target; do
	os=${target%/*} arch=${target#*/}
	binary=$out/weir_${version}_${os}_$arch
	build "$os" "$arch" "$binary"
	[[ $os != linux ]] || package "$arch" "$binary"
done
(cd "$out" && sha256sum weir_"$version"_* | tee SHA256SUMS)
