#!/bin/sh
# SPDX-License-Identifier: MIT
# Writes the seeds of the relocate and kallsyms targets. Needs clang, xz and zstd.
set -eu
cd "$(dirname "$0")"
mkdir -p relocate kallsyms

module() { # OUTPUT TARGET [FLAG]...
	output=relocate/$1
	shift
	clang -c -g -O1 -DMODULE -fno-pic -fno-ident -fdebug-compilation-dir=. \
		../../names/kernel/stand_in.c -o "$output" -target "$@"
}

module x86_64 x86_64-linux-gnu
module aarch64 aarch64-linux-gnu -gz
module arm thumbv7-linux-gnueabihf -gdwarf-4
gzip -n <relocate/x86_64 >relocate/gzip
xz <relocate/x86_64 >relocate/xz
zstd <relocate/x86_64 >relocate/zstd

printf '%b\n' '0000000000000000 A fixed_percpu_data' 'ffffffff81000000 T _text' \
	'ffffffff81000000 T _stext' '0xffffffff81000100 00000010 t schedule\r' \
	'ffffffff81000300 T _etext' 'ffffffffc0400000 t nft_init\t[nf_tables]' \
	'ffffffffc0500000 t bpf_prog_1\t[bpf]' >kallsyms/plain
gzip -n <kallsyms/plain >kallsyms/gzip
