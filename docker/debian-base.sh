#!/usr/bin/env bash
# Makes a root file system with Python in the folder $1: a base for the Dockerfile where no image registry is in reach.
set -euo pipefail
root=${1:?usage: debian-base.sh FOLDER}
suite=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016
mirror=$(apt-get indextargets --format '$(REPO_URI)' "Release: $suite" "Origin: Debian" | sed -n 1p)

debootstrap --variant=minbase --include=python3,python3-venv,ca-certificates \
    "$suite" "$root" "${mirror:?apt knows no Debian mirror; run apt-get update}" >/dev/null

# Nothing of this machine or its mirror stays.
cd "$root"
rm -rf var/lib/apt/lists/* var/cache/apt/* var/log/* usr/share/{doc,info,locale,man}/*
truncate -s 0 etc/apt/sources.list etc/resolv.conf etc/hostname
