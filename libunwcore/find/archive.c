/* SPDX-License-Identifier: MIT */
/* Offering a library that is stored in a zip archive, by a path of the form ARCHIVE!/ENTRY. */
#include <stdio.h>
#include <unistd.h>

#include "elf/zip.h"
#include "find/search.h"

static void refuse_archive(struct uwc_file_search *search, int error, const char *archive,
			   const char *name)
{
	if (error == UNWCORE_E_NOT_FOUND)
		uwc_search_refuse(search, error, "%s has no entry %s", archive, name);
	else if (error == UNWCORE_E_FORMAT || error == UNWCORE_E_DAMAGED)
		uwc_search_refuse(search, error, "%s is not a zip archive, or is damaged", archive);
	else if (error == UNWCORE_E_LIMIT)
		uwc_search_refuse(search, error, "the directory of %s is past the limit of %d MiB",
				  archive, UWC_MAX_ZIP_DIRECTORY_BYTES >> 20);
	else
		uwc_search_refuse(search, error, "%s: %s", archive, unwcore_strerror(error));
}

void uwc_search_offer_entry(struct uwc_file_search *search, int fd, const char *archive,
			    const char *name)
{
	struct uwc_zip_entry entry;
	struct uwc_elf *file = NULL;
	char path[2 * PATH_MAX];
	int error = uwc_zip_find(fd, name, 0, &entry);

	if (error) {
		refuse_archive(search, error, archive, name);
	} else if (!entry.is_stored) {
		uwc_search_refuse(search, UNWCORE_E_UNSUPPORTED,
				  "%s is compressed or encrypted in %s, but a library that is "
				  "mapped from an archive is stored as it is",
				  name, archive);
	} else {
		snprintf(path, sizeof(path), "%s" UWC_ENTRY_MARK "%s", archive, name);
		error = uwc_zip_open_elf(fd, &entry, path, &file);
		uwc_search_offer(search, error, file, path);
	}
	close(fd);
}
