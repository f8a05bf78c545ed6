/* SPDX-License-Identifier: MIT */
/*
 * Finding an entry of a zip archive, such as a library in an APK. Nothing is decompressed, since
 * only a stored entry can be mapped. What is needed is where its bytes lie, which libzip and
 * libarchive do not tell.
 */
#pragma once

#include <limits.h>

#include "elf/file.h"

/* Android's largest APKs have less than a tenth of this. */
#define UWC_MAX_ZIP_DIRECTORY_BYTES (64 << 20)
#define UWC_MAX_ZIP_ENTRY_BYTES (UINT64_C(2) << 30)

struct uwc_zip_entry {
	uint64_t offset; /* of its data in the archive */
	uint64_t size;	 /* of that data */
	bool is_stored;	 /* neither compressed nor encrypted */
	char name[PATH_MAX];
};

/*
 * The entry of this name; or if `name` is NULL, the one whose data holds `offset`. Returns 0 or an
 * enum unwcore_error, which is UNWCORE_E_FORMAT if the file is no archive.
 */
int uwc_zip_find(int fd, const char *name, uint64_t offset, struct uwc_zip_entry *entry);
/* Reads a stored entry into memory as an ELF file, which gets `path` and the archive's stamp. */
int uwc_zip_open_elf(int fd, const struct uwc_zip_entry *entry, const char *path,
		     struct uwc_elf **file);
