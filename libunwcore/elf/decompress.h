/* SPDX-License-Identifier: MIT */
/* Decompression of debug sections and of MiniDebugInfo. Each returns 0 or an enum unwcore_error. */
#pragma once

#include "elf/file.h"

/* `compression` is an ELFCOMPRESS_ value. The result must have exactly `size` bytes. */
int uwc_decompress(uint32_t compression, const void *stored, size_t stored_size, void *data,
		   size_t size);
/* The ELF file that is compressed in the .gnu_debugdata section of `file`. */
int uwc_decompress_minidebug(const struct uwc_elf *file, struct uwc_elf **inner);
