/* SPDX-License-Identifier: MIT */
/* Decompressing a section, whose size is known beforehand. */
#pragma once

#include "elf/file.h"

/*
 * `compression` is an ELFCOMPRESS_ value. The result must have exactly `size` bytes. Returns 0 or
 * an enum unwcore_error.
 */
int uwc_decompress(uint32_t compression, const void *stored, size_t stored_size, void *data,
		   size_t size);
