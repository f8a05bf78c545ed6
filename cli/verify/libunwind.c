/* SPDX-License-Identifier: MIT */
/* Unwinds samples with libunwind's remote API, as a second opinion. */
#include "cli/verify/libunwind.h"

bool libunwind_accepts(const struct unwcore_sample *sample)
{
	const uint64_t needed = 1 << UNWCORE_X86_64_RSP | 1 << UNWCORE_X86_64_RIP;

	return sample->arch != UNWCORE_ARCH_UNKNOWN && sample->arch == libunwind_arch() &&
	       (sample->reg_mask & needed) == needed && sample->stack_size >= sizeof(uint64_t);
}

#if defined(HAVE_LIBUNWIND) && defined(__x86_64__) && defined(__LP64__)

#include <dlfcn.h>
#include <libunwind.h>
#include <stdlib.h>
#include <string.h>

#include "cli/verify/image.h"

/* libunwind caches rules by address, so each address space needs a cache of its own. */
#define PROCESSES_MAX 64
#define CACHED_RULES 4096
#define PLACEMENTS_MAX 256

#ifndef LIBUNWIND_SONAME
#define LIBUNWIND_SONAME "libunwind-x86_64.so.8"
#endif

/* Exported for remote unwinders, but in no public header. */
#define unw_search_table UNW_OBJ(dwarf_search_unwind_table)
int unw_search_table(unw_addr_space_t, unw_word_t, unw_dyn_info_t *, unw_proc_info_t *, int,
		     void *);

/* Loaded on demand, so that the other commands start sooner. */
static struct {
	__typeof__(unw_create_addr_space) *create_addr_space;
	__typeof__(unw_set_caching_policy) *set_caching_policy;
	__typeof__(unw_set_cache_size) *set_cache_size;
	__typeof__(unw_flush_cache) *flush_cache;
	__typeof__(unw_destroy_addr_space) *destroy_addr_space;
	__typeof__(unw_init_remote) *init_remote;
	__typeof__(unw_get_reg) *get_reg;
	__typeof__(unw_step) *step;
	__typeof__(unw_search_table) *search_table;
} api;

struct placement {
	struct loaded_image *image;
	uint64_t bias;
};

struct remote_process {
	unwcore_space *space;
	unw_addr_space_t handle;
	/* A space lists only code, while the tables lie in the modules' other segments. */
	struct placement placements[PLACEMENTS_MAX];
	size_t placement_count;
};

struct libunwind {
	struct remote_process processes[PROCESSES_MAX];
	size_t next_victim;
	struct loaded_image *images;
	/* These are about the sample that is being unwound. */
	const struct unwcore_sample *sample;
	struct remote_process *process;
	struct placement recent;
	bool no_table, outside_dump, no_memory;
};

uint32_t libunwind_arch(void)
{
	return UNWCORE_ARCH_X86_64;
}

static bool bind_function(void *library, void *function, const char *name)
{
	void *address = dlsym(library, name);

	memcpy(function, &address, sizeof(address));
	return address != NULL;
}

/* libunwind's names are macros for those that it exports. */
#define QUOTE(name) #name
#define EXPORTED(name) QUOTE(name)
#define BIND(library, name) bind_function(library, &api.name, EXPORTED(unw_##name))

const char *libunwind_load(void)
{
	void *library = dlopen(LIBUNWIND_SONAME, RTLD_LAZY | RTLD_LOCAL);

	if (library && BIND(library, create_addr_space) && BIND(library, set_caching_policy) &&
	    BIND(library, set_cache_size) && BIND(library, flush_cache) &&
	    BIND(library, destroy_addr_space) && BIND(library, init_remote) &&
	    BIND(library, get_reg) && BIND(library, step) && BIND(library, search_table))
		return NULL;
	return dlerror();
}

static void remember(struct remote_process *process, struct placement placement)
{
	for (size_t i = 0; i < process->placement_count; i++)
		if (process->placements[i].image == placement.image &&
		    process->placements[i].bias == placement.bias)
			return;
	if (process->placement_count == PLACEMENTS_MAX)
		process->placement_count--;
	process->placements[process->placement_count++] = placement;
}

/* Makes the module with code at `addr` the recent one. */
static bool place(struct libunwind *unwinder, uint64_t addr, struct unwcore_mapping *mapping)
{
	struct placement placement;

	if (unwcore_space_find(unwinder->process->space, addr, mapping, sizeof(*mapping)) < 0)
		return false;
	placement.image = image_get(&unwinder->images, mapping->module);
	unwinder->no_memory |= !placement.image;
	if (!placement.image || !image_bias(placement.image, mapping, addr, &placement.bias))
		return false;
	remember(unwinder->process, placement);
	unwinder->recent = placement;
	return true;
}

static int find_proc_info(unw_addr_space_t handle, unw_word_t ip, unw_proc_info_t *info,
			  int need_rules, void *context)
{
	struct libunwind *unwinder = context;
	struct unwcore_mapping mapping;
	int result = -UNW_ENOINFO;

	if (place(unwinder, ip, &mapping) && unwinder->recent.image->table_entries) {
		const struct loaded_image *image = unwinder->recent.image;
		unw_dyn_info_t table = {
			.start_ip = mapping.start,
			.end_ip = mapping.end,
			.format = UNW_INFO_FORMAT_REMOTE_TABLE,
			.u.rti.segbase = unwinder->recent.bias + image->header_vaddr,
			.u.rti.table_data = unwinder->recent.bias + image->table_vaddr,
			.u.rti.table_len = image->table_entries, /* in words */
		};

		result = api.search_table(handle, ip, &table, info, need_rules, context);
	}
	unwinder->no_table = result < 0;
	return result;
}

static bool placed_word(struct placement placement, uint64_t addr, uint64_t *word)
{
	return placement.image && image_word(placement.image, addr - placement.bias, word);
}

static bool module_word(struct libunwind *unwinder, uint64_t addr, uint64_t *word)
{
	const struct remote_process *process = unwinder->process;
	struct unwcore_mapping mapping;

	if (placed_word(unwinder->recent, addr, word))
		return true;
	for (size_t i = 0; i < process->placement_count; i++) {
		if (placed_word(process->placements[i], addr, word)) {
			unwinder->recent = process->placements[i];
			return true;
		}
	}
	return place(unwinder, addr, &mapping) && placed_word(unwinder->recent, addr, word);
}

static int access_mem(unw_addr_space_t handle, unw_word_t addr, unw_word_t *value, int write,
		      void *context)
{
	struct libunwind *unwinder = context;
	const struct unwcore_sample *sample = unwinder->sample;
	uint64_t depth = addr - sample->regs[UNWCORE_X86_64_RSP];

	(void)handle;
	if (write)
		return -UNW_EINVAL;
	if (depth <= sample->stack_size - sizeof(*value)) {
		memcpy(value, (const uint8_t *)sample->stack + depth, sizeof(*value));
		return 0;
	}
	if (module_word(unwinder, addr, value))
		return 0;
	unwinder->outside_dump = true;
	return -UNW_EINVAL;
}

/* Both libraries number the registers as DWARF does. */
static int access_reg(unw_addr_space_t handle, unw_regnum_t number, unw_word_t *value, int write,
		      void *context)
{
	const struct unwcore_sample *sample = ((struct libunwind *)context)->sample;

	(void)handle;
	if (write || number < 0 || number > UNWCORE_X86_64_RIP || !(sample->reg_mask >> number & 1))
		return -UNW_EBADREG;
	*value = sample->regs[number];
	return 0;
}

static void put_unwind_info(unw_addr_space_t handle, unw_proc_info_t *info, void *context)
{
	(void)handle, (void)info, (void)context;
}

static int get_dyn_info_list_addr(unw_addr_space_t handle, unw_word_t *addr, void *context)
{
	(void)handle, (void)addr, (void)context;
	return -UNW_ENOINFO;
}

static int access_fpreg(unw_addr_space_t handle, unw_regnum_t number, unw_fpreg_t *value, int write,
			void *context)
{
	(void)handle, (void)number, (void)value, (void)write, (void)context;
	return -UNW_EBADREG;
}

static unw_addr_space_t new_handle(void)
{
	unw_accessors_t accessors = {
		.find_proc_info = find_proc_info,
		.put_unwind_info = put_unwind_info,
		.get_dyn_info_list_addr = get_dyn_info_list_addr,
		.access_mem = access_mem,
		.access_reg = access_reg,
		.access_fpreg = access_fpreg,
	};
	unw_addr_space_t handle = api.create_addr_space(&accessors, 0);

	if (handle) {
		api.set_caching_policy(handle, UNW_CACHE_GLOBAL);
		/* Version 1.6 answers the first request by setting up the default size. */
		api.set_cache_size(handle, CACHED_RULES, 0);
		api.set_cache_size(handle, CACHED_RULES, 0);
	}
	return handle;
}

static struct remote_process *get_process(struct libunwind *unwinder, unwcore_space *space)
{
	for (size_t i = 0; i < PROCESSES_MAX; i++)
		if (unwinder->processes[i].space == space)
			return &unwinder->processes[i];

	struct remote_process *process =
		&unwinder->processes[unwinder->next_victim++ % PROCESSES_MAX];

	/* Handles are reused, since destroying one does not release an enlarged cache. */
	if (!process->handle)
		process->handle = new_handle();
	if (!process->handle)
		return NULL;
	api.flush_cache(process->handle, 0, 0);
	unwcore_space_unref(process->space);
	process->space = unwcore_space_ref(space);
	process->placement_count = 0;
	return process;
}

struct libunwind *libunwind_new(void)
{
	return libunwind_load() ? NULL : calloc(1, sizeof(struct libunwind));
}

void libunwind_free(struct libunwind *unwinder)
{
	if (!unwinder)
		return;
	for (size_t i = 0; i < PROCESSES_MAX; i++) {
		if (unwinder->processes[i].handle)
			api.destroy_addr_space(unwinder->processes[i].handle);
		unwcore_space_unref(unwinder->processes[i].space);
	}
	image_free_all(unwinder->images);
	free(unwinder);
}

static enum libunwind_end walk(struct libunwind *unwinder, struct libunwind_chain *chain)
{
	unw_cursor_t cursor;
	unw_word_t ip;

	if (api.init_remote(&cursor, unwinder->process->handle, unwinder) < 0)
		return LIBUNWIND_FAILED;
	while (api.get_reg(&cursor, UNW_REG_IP, &ip) == 0) {
		if (chain->count == chain->capacity)
			return LIBUNWIND_FULL;
		chain->ips[chain->count++] = ip;
		unwinder->no_table = unwinder->outside_dump = false;

		int step = api.step(&cursor);

		if (unwinder->no_table && chain->first_guess == SIZE_MAX)
			chain->first_guess = chain->count;
		if (step <= 0 && unwinder->outside_dump)
			return LIBUNWIND_OUTSIDE_DUMP;
		if (step <= 0)
			return step ? LIBUNWIND_FAILED : LIBUNWIND_ROOT;
	}
	return LIBUNWIND_FAILED;
}

int libunwind_unwind(struct libunwind *unwinder, unwcore_space *space,
		     const struct unwcore_sample *sample, struct libunwind_chain *chain)
{
	unwinder->sample = sample;
	unwinder->recent = (struct placement){ 0 };
	unwinder->no_memory = false;
	unwinder->process = get_process(unwinder, space);
	if (!unwinder->process)
		return UNWCORE_E_NO_MEMORY;
	chain->count = 0;
	chain->first_guess = SIZE_MAX;
	chain->end = walk(unwinder, chain);
	return unwinder->no_memory ? UNWCORE_E_NO_MEMORY : 0;
}

#else

uint32_t libunwind_arch(void)
{
	return UNWCORE_ARCH_UNKNOWN;
}

const char *libunwind_load(void)
{
	return "this unwcore was built without it";
}

struct libunwind *libunwind_new(void)
{
	return NULL;
}

void libunwind_free(struct libunwind *unwinder)
{
	(void)unwinder;
}

int libunwind_unwind(struct libunwind *unwinder, unwcore_space *space,
		     const struct unwcore_sample *sample, struct libunwind_chain *chain)
{
	(void)unwinder, (void)space, (void)sample, (void)chain;
	return UNWCORE_E_UNSUPPORTED;
}

#endif
