/* SPDX-License-Identifier: MIT */
/* Whole files that gzip, xz or zstd has compressed, such as kernel modules. */
#pragma once

#include "base/array.h"

typedef UWC_ARRAY(uint8_t) uwc_decompressed;

bool uwc_is_compressed_file(int fd);
/*
 * Returns 0 or an enum unwcore_error: UNWCORE_E_LIMIT at `limit` bytes, and UNWCORE_E_UNSUPPORTED
 * if the build lacks the library. In any case `bytes` has all that could be read, for the caller to
 * free.
 */
int uwc_decompress_file(int fd, size_t limit, uwc_decompressed *bytes);
/* The same for an xz file that is in memory. */
int uwc_decompress_xz(const uint8_t *stored, size_t size, size_t limit, uwc_decompressed *bytes);
