/* SPDX-License-Identifier: MIT */
/* Judging candidate files, and keeping the best. */
#include "find/search.h"

#include <gelf.h>
#include <stdarg.h>
#include <stdio.h>
#include <zlib.h>

#include "base/interrupt.h"

/* Files of one build differ in what was stripped from them. Higher bits matter more. */
enum rank {
	RANK_FITS = 1 << 0,
	RANK_SYMBOLS = 1 << 1,
	RANK_FRAMES = 1 << 2,
	RANK_DWARF = 1 << 3,
	RANK_WHOLE = 1 << 4,
	RANK_ENOUGH = RANK_WHOLE | RANK_DWARF | RANK_SYMBOLS
};

struct uwc_file_search uwc_search_begin(struct uwc_finder *finder, enum uwc_topic topic,
					const struct unwcore_module_id *id)
{
	return (struct uwc_file_search){
		.finder = finder,
		.options = finder->options,
		.role = topic == UWC_TOPIC_BINARY ? UNWCORE_ROLE_BINARY : UNWCORE_ROLE_DEBUG,
		.id = *id,
		.question = uwc_question_about(topic, id),
		.may_use_host = !(finder->options->flags & UNWCORE_STORE_NO_HOST_FILES),
	};
}

int uwc_search_end(struct uwc_file_search *search, struct uwc_elf **file)
{
	/* A better file may have been passed over, and the result must not depend on that. */
	if (search->error == UNWCORE_E_NO_MEMORY && search->best) {
		uwc_elf_close(search->best);
		search->best = NULL;
	}
	if (!search->best) {
		int error = search->error ? search->error : UNWCORE_E_NOT_FOUND;

		if (error != UNWCORE_E_NO_MEMORY)
			uwc_tell(search->finder, search->question,
				 (struct uwc_finding){ .number = error, .text = search->problem });
		return error;
	}
	uwc_tell(search->finder, search->question, (struct uwc_finding){ .elf = search->best });
	if (search->best->path)
		uwc_log(search->options, UNWCORE_LOG_DEBUG, "using %s", search->best->path);
	if (search->best->path && !uwc_elf_is_whole(search->best))
		uwc_log(search->options, UNWCORE_LOG_WARNING,
			"%s: it is cut short or damaged, so frames and names may be missing",
			search->best->path);
	search->best->live_pid = search->live_pid;
	search->best->log = search->finder->lasting_log;
	*file = search->best;
	return 0;
}

void uwc_search_refuse(struct uwc_file_search *search, int error, const char *format, ...)
{
	char problem[UNWCORE_MAX_MESSAGE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	uwc_log(search->options, UNWCORE_LOG_DEBUG, "%s", problem);
	if (!search->error || error == UNWCORE_E_NO_MEMORY) {
		search->error = error;
		memcpy(search->problem, problem, sizeof(problem));
	}
}

bool uwc_search_is_settled(const struct uwc_file_search *search)
{
	return (search->best_rank & RANK_ENOUGH) == RANK_ENOUGH;
}

/* A debug-only file keeps the headers of the code, but not its bytes. */
static bool is_debug_only(const struct uwc_elf *file)
{
	bool has_code_headers = false;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
		if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
			continue;
		if (header.sh_type != SHT_NOBITS && header.sh_size > 0)
			return false;
		has_code_headers |= header.sh_type == SHT_NOBITS;
	}
	return has_code_headers;
}

static unsigned rank_of(const struct uwc_elf *file)
{
	return RANK_FITS | (uwc_elf_section(file, ".symtab") ? RANK_SYMBOLS : 0) |
	       (uwc_elf_section(file, ".debug_frame") ? RANK_FRAMES : 0) |
	       (uwc_elf_section(file, ".debug_info") ? RANK_DWARF : 0) |
	       (uwc_elf_is_whole(file) ? RANK_WHOLE : 0);
}

/* Returns 0, UNWCORE_E_MISMATCH, or UNWCORE_E_NO_MEMORY if the call is interrupted. */
static int compare_checksum(const struct uwc_elf *file, uint32_t expected)
{
	uint8_t buffer[16384];
	uLong crc = 0;
	size_t count;

	for (uint64_t at = 0; (count = uwc_elf_read(file, at, buffer, sizeof(buffer)));
	     at += count) {
		if (uwc_must_stop())
			return UNWCORE_E_NO_MEMORY;
		crc = crc32(crc, buffer, count);
	}
	return crc == expected ? 0 : UNWCORE_E_MISMATCH;
}

static bool is_same_build(struct uwc_file_search *search, const struct uwc_elf *file,
			  const char *name)
{
	char found[UWC_HEX_ID_SIZE], wanted[UWC_HEX_ID_SIZE];

	if (search->has_crc && (!search->id.build_id_size || !file->build_id_size)) {
		int error = compare_checksum(file, search->crc);

		if (error == UNWCORE_E_MISMATCH)
			uwc_search_refuse(search, error,
					  "%s does not have the checksum that the debug link gives",
					  name);
		else if (error)
			search->error = error;
		return !error;
	}
	if (!search->id.build_id_size)
		return !search->is_unverifiable;
	if (uwc_elf_has_id(file, search->id.build_id, search->id.build_id_size))
		return true;
	uwc_hex_id(file->build_id, file->build_id_size, found);
	uwc_hex_id(search->id.build_id, search->id.build_id_size, wanted);
	uwc_search_refuse(search, UNWCORE_E_MISMATCH, "build-id %s was recorded, but %s has %s",
			  wanted, name, *found ? found : "none");
	return false;
}

static bool is_verified(struct uwc_file_search *search, struct uwc_elf *file, const char *name)
{
	/* After a failed allocation no file is handed over, and so none may be taken. */
	int error = search->error == UNWCORE_E_NO_MEMORY
			    ? search->error
			    : search->verify(search->verify_context, file);

	if (error)
		uwc_search_refuse(search, error, "%s is %s", name,
				  error == UNWCORE_E_MISMATCH ? "from another build" : "damaged");
	return !error;
}

static void keep_if_best(struct uwc_file_search *search, struct uwc_elf *file, const char *name)
{
	unsigned rank;

	if (search->verify)
		rank = is_verified(search, file, name) ? RANK_ENOUGH : 0;
	else
		rank = is_same_build(search, file, name) ? rank_of(file) : 0;
	if (rank && search->role == UNWCORE_ROLE_BINARY && is_debug_only(file)) {
		if (!search->among_debug_files)
			uwc_search_refuse(search, UNWCORE_E_FORMAT,
					  "%s holds only debug information, not the code", name);
		search->has_met_debug_file = true;
		rank = 0;
	}
	if (rank <= search->best_rank) {
		uwc_elf_close(file);
		return;
	}
	uwc_elf_close(search->best);
	search->best = file;
	search->best_rank = rank;
	if (file->fd >= 0 && fstat(file->fd, &search->best_status) != 0)
		search->best_status = (struct stat){ 0 };
}

void uwc_search_offer(struct uwc_file_search *search, int error, struct uwc_elf *file,
		      const char *name)
{
	if (!error)
		keep_if_best(search, file, name);
	else if (error == UNWCORE_E_FORMAT)
		uwc_search_refuse(search, error, "%s is not an ELF file", name);
	else if (error == UNWCORE_E_DAMAGED)
		uwc_search_refuse(search, error, "%s is a damaged ELF file", name);
	else
		uwc_search_refuse(search, error, "%s: %s", name, unwcore_strerror(error));
}
