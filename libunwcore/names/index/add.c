/* SPDX-License-Identifier: MIT */
/* unwcore_cache_add_names(): describes all of a binary from its files, and stores that. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/interrupt.h"
#include "names/dwarf/source.h"
#include "names/function.h"
#include "names/index/inputs.h"
#include "names/index/tables.h"
#include "store/module.h"
#include "store/queries.h"
#include "tables/cache/folder.h"

/* Smaller pages take more system calls, and larger ones more reading for a few addresses. */
#define PAGE_BITS 13

struct indexing {
	/* A binary of its own, so that the store is not left holding all of the DWARF. */
	struct uwc_binary binary;
	struct uwc_index_header header;
	struct uwc_segment restored[UWC_MAX_RESTORED_SEGMENTS];
	char path[PATH_MAX];
	struct uwc_cache_listing others; /* the files that there are for this build */
};

static const char *dir_of(const struct indexing *indexing)
{
	return indexing->binary.finder->options->cache_dir;
}

/* Indexes of different files, or from different naming code, get different names. */
static int name_file(struct indexing *indexing)
{
	struct uwc_index_header *header = &indexing->header;
	struct uwc_le_writer source = { 0 };

	uwc_put(&source, UWC_INDEX_VERSION, 4);
	uwc_put(&source, header->inputs.revision, 4);
	uwc_index_put_inputs(&source, &header->inputs);
	header->key.is_index = true;
	header->key.source_hash = uwc_hash(source.bytes, source.size);
	free(source.bytes);
	if (source.error)
		return source.error;
	return uwc_cache_path(dir_of(indexing), &header->key, indexing->path) ? 0 : UNWCORE_E_IO;
}

static int fill_header(struct indexing *indexing)
{
	struct uwc_binary *binary = &indexing->binary;
	struct uwc_index_header *header = &indexing->header;

	*header = (struct uwc_index_header){
		.key = uwc_cache_key_of(binary),
		.inputs = uwc_measure_inputs(binary->file, binary->debug_file),
		.arch = binary->arch,
		.mode_mask = uwc_mode_mask(binary),
		.page_bits = PAGE_BITS,
		.entry_point = binary->entry,
		.segments = binary->segments,
		.segment_count = binary->segment_count,
	};
	if (binary->file)
		return header->key.id_size ? 0 : uwc_cache_hash_file(binary->file, &header->key);
	header->key = uwc_cache_key_of(&(struct uwc_binary){ .file = binary->debug_file });
	header->segments = indexing->restored;
	header->segment_count = uwc_code_by_debug_file(binary->debug_file, indexing->restored);
	return header->key.id_size ? 0 : UNWCORE_E_NOT_FOUND;
}

/* False unless the listed file is an index of the same build. Close it in any case. */
static bool open_other(const struct indexing *indexing, size_t number, struct uwc_index_file *file)
{
	const struct uwc_cache_file *listed = &indexing->others.files.items[number];

	*file = (struct uwc_index_file){ .fd = -1 };
	return listed->is_index && !listed->is_temporary &&
	       uwc_cache_open_index(listed->path, NULL, file) == 0 &&
	       uwc_cache_has_same_id(&file->header.key, &indexing->header.key);
}

/*
 * Whether an intact index says all that the new one would. With the same files but for missing
 * parts of their DWARF, only the `rows_size` of the new one can tell.
 */
static bool is_there_already(struct indexing *indexing, uint64_t rows_size)
{
	const struct uwc_index_inputs *inputs = &indexing->header.inputs;
	bool is_there = false;

	for (size_t i = 0; i < indexing->others.files.count && !is_there; i++) {
		const char *path = indexing->others.files.items[i].path;
		struct uwc_index_file file;

		is_there = open_other(indexing, i, &file) &&
			   uwc_inputs_are_read_alike(&file.header.inputs, inputs) &&
			   (uwc_inputs_cover(&file.header.inputs, inputs) ||
			    (strcmp(path, indexing->path) == 0 &&
			     uwc_index_table_size(&file, UWC_INDEX_ROWS) > rows_size)) &&
			   uwc_index_verify(&file) == 0;
		if (is_there) {
			indexing->header.function_count = file.header.function_count;
			uwc_cache_touch(path);
		}
		uwc_index_close(&file);
	}
	return is_there;
}

static void remove_superseded(const struct indexing *indexing)
{
	const struct uwc_index_inputs *inputs = &indexing->header.inputs;

	for (size_t i = 0; i < indexing->others.files.count; i++) {
		const char *path = indexing->others.files.items[i].path;
		struct uwc_index_file file;

		if (open_other(indexing, i, &file) && strcmp(path, indexing->path) != 0 &&
		    uwc_inputs_are_read_alike(&file.header.inputs, inputs) &&
		    uwc_inputs_cover(inputs, &file.header.inputs))
			unlink(path);
		uwc_index_close(&file);
	}
}

static int save(struct indexing *indexing, const struct uwc_index_writer *writer)
{
	struct uwc_binary *binary = &indexing->binary;
	struct uwc_index_inputs *inputs = &indexing->header.inputs;
	struct uwc_le_writer image = { 0 };

	inputs->is_dwarf_partial = inputs->amounts[UWC_INPUT_DWARF] && !uwc_dwarf_is_whole(binary);
	indexing->header.function_count = writer->function_count;

	int error = binary->account.out_of_memory ? UNWCORE_E_NO_MEMORY : name_file(indexing);

	if (!error && uwc_elf_check_changed(binary->dwz_file))
		error = UNWCORE_E_MISMATCH;
	if (!error)
		error = uwc_index_assemble(&indexing->header, writer->tables, &image);
	if (!error && !is_there_already(indexing, writer->tables[UWC_INDEX_ROWS].size)) {
		error = uwc_cache_store(binary, indexing->path, image.bytes, image.size);
		if (!error)
			remove_superseded(indexing);
	}
	free(image.bytes);
	return error;
}

static int make_index(struct indexing *indexing)
{
	struct uwc_index_writer writer = { 0 };
	int result = fill_header(indexing);

	if (!result)
		result = name_file(indexing);
	if (!result)
		result = uwc_cache_make_folders(indexing->path);
	if (!result)
		result = uwc_cache_scan(dir_of(indexing), &indexing->header.key, &indexing->others);
	if (result)
		return result;
	if (is_there_already(indexing, UINT64_MAX))
		return 0;
	uwc_index_add_binary(&writer, &indexing->binary);
	uwc_index_finish(&writer);
	result = save(indexing, &writer);
	uwc_index_writer_clear(&writer);
	return result;
}

/* The search refuses a debug file as a binary, and without a build-id it seeks no debug file. */
static int open_as_debug_file(struct uwc_binary *binary, struct uwc_elf **file)
{
	int fd = binary->id->build_id_size ? UNWCORE_E_NOT_FOUND
					   : uwc_find_in_place(binary->finder, 0, binary->id->path);

	return fd < 0 ? fd : uwc_elf_from_fd(fd, binary->id->path, file);
}

struct add_result {
	int result;
	int cause; /* an errno */
};

static void clear_indexing(void *data)
{
	struct indexing *indexing = data;

	uwc_cache_listing_clear(&indexing->others);
	uwc_binary_forget(&indexing->binary);
	memset(indexing, 0, sizeof(*indexing));
}

static void add_names(struct uwc_binary *stored, void *context)
{
	struct add_result *outcome = context;
	struct indexing *indexing =
		uwc_binary_part(stored, UWC_PART_INDEXING, sizeof(*indexing), clear_indexing);

	if (!indexing)
		return;
	*indexing = (struct indexing){ .binary = { .id = stored->id,
						   .module = stored->module,
						   .file_path = stored->file_path,
						   .finder = stored->finder,
						   .view = stored->view,
						   .open_related = stored->open_related,
						   .counters = stored->counters,
						   .file = stored->file,
						   .has_sought_debug_file = true } };

	struct uwc_binary *binary = &indexing->binary;
	const struct uwc_elf *debug = uwc_binary_debug_file(stored);

	*outcome = (struct add_result){ 0 };
	uwc_binary_dwz_file(stored);
	/* Without a file, the layout would be the cache's and not the files'. */
	if (stored->file) {
		binary->arch = stored->arch;
		binary->entry = stored->entry;
		binary->segments = stored->segments;
		binary->segment_count = stored->segment_count;
	}
	if (stored->account.out_of_memory)
		outcome->result = UNWCORE_E_NO_MEMORY;
	else if (debug)
		outcome->result = uwc_elf_borrow(debug, &binary->debug_file);
	else if (!stored->file)
		outcome->result = open_as_debug_file(stored, &binary->debug_file);
	if (binary->debug_file)
		binary->debug_file->account = &binary->account;
	if (!outcome->result)
		outcome->result = make_index(indexing);
	/* An index without names is kept too: it has the layout, and says why there are none. */
	if (!outcome->result)
		outcome->result = indexing->header.function_count > 0;
	outcome->cause = errno;
	/* A call whose job has ended leaves the freeing to the store, which can do it later. */
	if (outcome->result == UNWCORE_E_NO_MEMORY && !uwc_may_go_on(&stored->account))
		uwc_charge(&stored->account, 0, binary->account.bytes);
	else
		clear_indexing(indexing);
}

int unwcore_cache_add_names(unwcore_module *module)
{
	if (!module || !uwc_store_options(uwc_module_identity(module)->store)->cache_dir)
		return UNWCORE_E_INVALID;

	uint32_t kind = uwc_module_identity(module)->id.kind;
	struct add_result outcome = { 0 };
	struct uwc_operation operation;

	if (kind != UNWCORE_MODULE_FILE && kind != UNWCORE_MODULE_VDSO)
		return UNWCORE_E_NOT_FOUND;
	uwc_operation_begin(&operation, NULL);
	if (!uwc_module_visit_for_naming(module, add_names, &outcome))
		outcome.result = UNWCORE_E_NO_MEMORY;
	errno = outcome.cause;
	return uwc_operation_end(&operation, outcome.result);
}

int unwcore_cache_fill(unwcore_module *module, uint32_t content, unwcore_job *job)
{
	struct uwc_operation operation;
	int result = UNWCORE_E_NO_MEMORY;

	if (content > UNWCORE_CACHE_NAMES)
		return UNWCORE_E_UNSUPPORTED;
	uwc_operation_begin(&operation, job);
	if (!uwc_must_stop())
		result = content == UNWCORE_CACHE_NAMES ? unwcore_cache_add_names(module)
							: unwcore_cache_add(module);
	return uwc_operation_end(&operation, result);
}
