/* SPDX-License-Identifier: MIT */
/* The public calls that describe and read one module. */
#include <stdio.h>
#include <string.h>

#include "base/sized.h"
#include "store/store.h"

int unwcore_module_get_info(unwcore_module *module, struct unwcore_module_info *info)
{
	if (!module)
		return UNWCORE_E_INVALID;
	if (!module->contents && !uwc_module_unlock(uwc_module_lock(module)))
		return UNWCORE_E_NO_MEMORY;

	const struct unwcore_module_id *id = &module->identity.id;
	struct unwcore_module_info now = { .kind = id->kind, .path = id->path };

	pthread_mutex_lock(&module->lock);
	const struct uwc_build *build = module->found ? module->found : module->build;

	now.build_id_size = build->build_id_size;
	memcpy(now.build_id, build->build_id, build->build_id_size);
	now.status = module->status;
	if (now.status)
		snprintf(now.problem, sizeof(now.problem), "%s", module->problem);
	pthread_mutex_unlock(&module->lock);
	return uwc_sized_out(info, &now, sizeof(now));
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

void uwc_module_set_live_pid(unwcore_module *module, int32_t pid)
{
	if (module->live_pid == pid || atomic_exchange(&module->live_pid, pid))
		return;
	pthread_mutex_lock(&module->lock);
	bool was_missing = module->status;
	pthread_mutex_unlock(&module->lock);

	if (was_missing)
		unwcore_module_retry(module);
}

int64_t unwcore_module_read(unwcore_module *module, uint64_t file_offset, void *buffer, size_t size)
{
	if (!module || (size && !buffer))
		return UNWCORE_E_INVALID;

	struct uwc_binary *binary = uwc_module_lock(module);
	int64_t count = UNWCORE_E_NOT_FOUND;

	if (!binary)
		return UNWCORE_E_NO_MEMORY;
	if (binary->file)
		count = (int64_t)uwc_elf_read(binary->file, file_offset, buffer, size);
	uwc_module_unlock(binary);
	return count;
}
