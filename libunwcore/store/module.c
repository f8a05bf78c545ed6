/* SPDX-License-Identifier: MIT */
/* The public calls that describe, fetch and read one module. */
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "store/queries.h"
#include "store/store.h"

/* As recorded, or else the file's own. Needs the shared lock. */
static uint32_t copy_build_id(const unwcore_module *module, uint8_t *id)
{
	const struct uwc_build *build = module->found ? module->found : module->build;

	if (!build)
		return 0;
	memcpy(id, build->build_id, build->build_id_size);
	return build->build_id_size;
}

/* Searches for the binary, unless the outcome is known and still holds. False if out of memory. */
static bool search_if_due(unwcore_module *module)
{
	struct uwc_account account = { 0 };

	uwc_module_renew(&account, module);
	return !account.out_of_memory &&
	       (module->contents || uwc_module_unlock(uwc_module_lock(module)));
}

static int get_info(unwcore_module *module, struct unwcore_module_info *info)
{
	const struct unwcore_module_id *id = &module->identity.id;
	struct unwcore_module_info now = { .kind = id->kind, .path = id->path };
	struct uwc_shared *shared = uwc_shared_of(module);

	if (!search_if_due(module))
		return UNWCORE_E_NO_MEMORY;
	pthread_mutex_lock(&shared->lock);
	now.build_id_size = copy_build_id(module, now.build_id);
	now.status = module->status;
	if (now.status)
		snprintf(now.problem, sizeof(now.problem), "%s", module->problem);
	pthread_mutex_unlock(&shared->lock);
	return uwc_sized_out(info, &now, sizeof(now));
}

int unwcore_module_get_info(unwcore_module *module, struct unwcore_module_info *info)
{
	struct uwc_operation operation;

	if (!module)
		return UNWCORE_E_INVALID;
	uwc_operation_begin(&operation, NULL);
	return uwc_operation_end(&operation, get_info(module, info));
}

static void copy_path(char *to, const char *path)
{
	snprintf(to, UNWCORE_MAX_PATH, "%s", path ? path : "");
}

/* Another module may have sought the debug file of shared contents. Needs the shared lock. */
static void describe_contents(const struct uwc_contents *contents,
			      struct unwcore_module_state *state)
{
	const struct uwc_related_file *debug = &contents->related[UWC_RELATED_DEBUG];
	const struct uwc_elf *file = debug->file;

	state->bytes = (uint64_t)contents->unwinding.charged_bytes + contents->naming.charged_bytes;
	if (file) {
		state->debug_file = UNWCORE_STATE_FOUND;
		copy_path(state->debug_path, file->path);
	} else if (debug->searcher) {
		state->debug_file = UNWCORE_STATE_SEARCHING;
	} else if (debug->is_missing && state->debug_file == UNWCORE_STATE_UNSOUGHT) {
		state->debug_file = UNWCORE_STATE_MISSING;
	}
}

int unwcore_module_get_state(unwcore_module *module, struct unwcore_module_state *state)
{
	if (!module)
		return UNWCORE_E_INVALID;

	const struct unwcore_module_id *id = &module->identity.id;
	struct unwcore_module_state now = { .kind = id->kind, .path = id->path };
	struct uwc_shared *shared = uwc_shared_of(module);

	pthread_mutex_lock(&shared->lock);
	now.build_id_size = copy_build_id(module, now.build_id);
	now.binary =
		module->searcher ? UNWCORE_STATE_SEARCHING : module->states[UNWCORE_ROLE_BINARY];
	now.debug_file = module->states[UNWCORE_ROLE_DEBUG];
	if (module->status)
		snprintf(now.problem, sizeof(now.problem), "%s", module->problem);
	if (now.binary == UNWCORE_STATE_FOUND)
		copy_path(now.binary_path, module->file_path);
	if (now.debug_file == UNWCORE_STATE_FOUND)
		copy_path(now.debug_path, module->debug_path);
	if (uwc_is_loaded(uwc_load_of(module)))
		describe_contents(module->contents, &now);
	pthread_mutex_unlock(&shared->lock);
	return uwc_sized_out(state, &now, sizeof(now));
}

static int fetch_binary(unwcore_module *module)
{
	struct uwc_shared *shared = uwc_shared_of(module);

	/* A binary that has been evicted may have to be fetched again. */
	if (!search_if_due(module) || !uwc_module_unlock(uwc_module_lock(module)))
		return UNWCORE_E_NO_MEMORY;
	pthread_mutex_lock(&shared->lock);
	int status = module->status;
	pthread_mutex_unlock(&shared->lock);
	return status;
}

static int fetch_debug_file(unwcore_module *module)
{
	struct uwc_binary *binary = uwc_module_lock(module);
	bool is_found;

	do {
		is_found =
			binary && (uwc_binary_debug_file(binary) || uwc_binary_dwarf_file(binary));
		if (is_found)
			uwc_binary_dwz_file(binary);
	} while (uwc_module_await_file(&binary));
	if (!uwc_module_unlock(binary))
		return UNWCORE_E_NO_MEMORY;
	return is_found ? 0 : UNWCORE_E_NOT_FOUND;
}

int unwcore_module_fetch(unwcore_module *module, uint32_t role, unwcore_job *job)
{
	struct uwc_operation operation;

	if (!module)
		return UNWCORE_E_INVALID;
	if (role >= UWC_ROLES)
		return UNWCORE_E_UNSUPPORTED;

	uint32_t kind = module->identity.id.kind;
	bool is_binary = role == UNWCORE_ROLE_BINARY && kind != UNWCORE_MODULE_KERNEL;

	if (kind == UNWCORE_MODULE_JIT || kind == UNWCORE_MODULE_SPECIAL)
		return UNWCORE_E_NOT_FOUND;
	uwc_operation_begin(&operation, job);

	int result = uwc_must_stop() ? UNWCORE_E_NO_MEMORY
		     : is_binary     ? fetch_binary(module)
				     : fetch_debug_file(module);

	return uwc_operation_end(&operation, result);
}

void uwc_module_doubt(unwcore_module *module, const char *reason)
{
	module->doubt = reason;
}

void uwc_module_set_measured_kernel(unwcore_module *module, const unwcore_module *kernel)
{
	module->measured_kernel = kernel;
}

const unwcore_module *uwc_module_measured_kernel(const unwcore_module *module)
{
	return module->measured_kernel;
}

static int64_t read_module(unwcore_module *module, uint64_t file_offset, void *buffer, size_t size)
{
	struct uwc_binary *binary = search_if_due(module) ? uwc_module_lock(module) : NULL;
	int64_t count;

	do {
		count = UNWCORE_E_NOT_FOUND;
		if (binary && binary->file)
			count = (int64_t)uwc_elf_read(binary->file, file_offset, buffer, size);
	} while (uwc_module_await_file(&binary));
	return uwc_module_unlock(binary) ? count : UNWCORE_E_NO_MEMORY;
}

int64_t unwcore_module_read(unwcore_module *module, uint64_t file_offset, void *buffer, size_t size)
{
	struct uwc_operation operation;

	if (!module || (size && !buffer))
		return UNWCORE_E_INVALID;
	uwc_operation_begin(&operation, NULL);

	int64_t count = read_module(module, file_offset, buffer, size);
	int error = uwc_operation_end(&operation, count < 0 ? (int)count : 0);

	return error ? error : count;
}
