/* SPDX-License-Identifier: MIT */
/* unwcore_symbolize(): sorts a batch by module, and hands each frame to its module's namer. */
#include <stdlib.h>

#include "base/array.h"
#include "base/interrupt.h"
#include "base/sized.h"
#include "names/kernel/frames.h"
#include "names/query.h"

#define KNOWN_FLAGS (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES | UNWCORE_NAMING_MANGLED)
/* Lets other threads name frames of a module during a large batch. */
#define FRAMES_PER_VISIT 1024
#define SMALL_BATCH 64

struct sorted_frame {
	uint64_t key; /* the serial number of the frame's module, and then a part of its address */
	size_t index;
};

struct batch {
	const char *frames;
	size_t stride;
	struct uwc_query query;
	/* The frames of one module that are being named. */
	const struct sorted_frame *run;
	size_t run_length;
	struct uwc_kernel_view kernel;
};

static void select_frame(struct batch *batch, size_t index)
{
	batch->query.index = index;
	uwc_restride(&batch->query.frame, sizeof(batch->query.frame),
		     batch->frames + index * batch->stride, batch->stride);
}

static uint32_t kind_of(const unwcore_module *module)
{
	return module ? uwc_module_identity(module)->id.kind : UNWCORE_MODULE_SPECIAL;
}

/* For a frame whose module has no binary to ask. */
static void add_no_name(const struct uwc_query *query)
{
	struct unwcore_name name = { .unnamed = UNWCORE_UNNAMED_NO_IMAGE };

	if (!query->frame.module)
		name.unnamed = UNWCORE_UNNAMED_NO_MAPPING;
	uwc_names_add(query->names, query->index, name);
}

/* `binary` has the run's symbols, or is NULL if no binary has. */
static void name_each(struct uwc_binary *binary, void *context)
{
	struct batch *batch = context;
	const struct uwc_query *query = &batch->query;
	uint32_t kind = kind_of(query->frame.module);

	if (binary && kind != UNWCORE_MODULE_KERNEL)
		uwc_ask_for_debug_files(binary, query->options->flags);
	for (size_t i = 0; i < batch->run_length && !(binary && binary->account.out_of_memory);
	     i++) {
		/* The binary's account is not marked, since its parts are sound and others use
		 * them. */
		if (!uwc_allocated(&query->names->account, !uwc_must_stop()))
			return;
		select_frame(batch, batch->run[i].index);
		uwc_names_discard(query->names, query->index);
		if (kind == UNWCORE_MODULE_JIT)
			uwc_name_in_jit(query);
		else if (kind == UNWCORE_MODULE_KERNEL)
			uwc_name_in_kernel(binary, &batch->kernel, query);
		else if (!binary)
			add_no_name(query);
		else
			uwc_name_in_file(binary, query);
		if (query->frame.module)
			uwc_rename_by_recording(
				query, binary && binary->arch ? binary->arch->mode_mask : 0);
	}
}

/* False if out of memory. */
static bool name_run(struct batch *batch)
{
	select_frame(batch, batch->run[0].index);

	unwcore_module *holder = batch->query.frame.module;
	uint32_t kind = kind_of(holder);

	if (kind == UNWCORE_MODULE_KERNEL) {
		if (!uwc_kernel_find_view(&batch->query, &batch->kernel))
			return false;
		holder = batch->kernel.holder;
	}
	if (!holder || kind == UNWCORE_MODULE_SPECIAL || kind == UNWCORE_MODULE_JIT)
		name_each(NULL, batch);
	else if (!uwc_module_visit_for_naming(holder, name_each, batch))
		return false;
	return !batch->query.names->account.out_of_memory;
}

static unwcore_module *module_of(const struct batch *batch, size_t index)
{
	unwcore_module *module;

	memcpy(&module,
	       batch->frames + index * batch->stride + offsetof(struct unwcore_frame, module),
	       sizeof(void *));
	return module;
}

/* A large batch goes by address, which keeps what neighbours share in the CPU's cache. */
static uint64_t key_of(const struct batch *batch, size_t index, size_t count)
{
	unwcore_module *module = module_of(batch, index);
	uint64_t serial = module ? uwc_module_identity(module)->serial : 0, vaddr = 0;

	if (count > FRAMES_PER_VISIT)
		memcpy(&vaddr,
		       batch->frames + index * batch->stride +
			       offsetof(struct unwcore_frame, vaddr),
		       sizeof(vaddr));
	return serial << 32 | (uint32_t)(vaddr >> 8);
}

static int name_batch(struct batch *batch, struct sorted_frame *sorted, size_t count)
{
	for (size_t i = 0; i < count; i++)
		sorted[i] = (struct sorted_frame){ key_of(batch, i, count), i };
	if (!uwc_sort_by_key(sorted, count, sizeof(sorted[0])))
		return UNWCORE_E_NO_MEMORY;

	bool is_pending = false;

	for (size_t first = 0, end = 0; first < count; first = end) {
		unwcore_module *module = module_of(batch, sorted[first].index);

		while (end < count && end - first < FRAMES_PER_VISIT &&
		       module_of(batch, sorted[end].index) == module)
			end++;
		batch->run = sorted + first;
		batch->run_length = end - first;
		if (name_run(batch))
			continue;
		if (uwc_interruption() != UNWCORE_E_PENDING)
			return UNWCORE_E_NO_MEMORY;
		/* The other modules are still tried, so that one call lists all pending files. */
		is_pending = true;
		batch->query.names->account.out_of_memory = false;
		while (end < count && module_of(batch, sorted[end].index) == module)
			end++;
	}
	return is_pending ? UNWCORE_E_NO_MEMORY : 0;
}

int unwcore_symbolize(const struct unwcore_frame *frames, size_t count, size_t stride,
		      const struct unwcore_naming_options *options, unwcore_names **names)
{
	struct unwcore_naming_options known;
	struct sorted_frame few[SMALL_BATCH];
	struct uwc_operation operation;
	int status = uwc_sized_in(&known, sizeof(known), options);

	if (status < 0)
		return status;
	if (!names || (count && (!frames || stride < offsetof(struct unwcore_frame, weight))))
		return UNWCORE_E_INVALID;
	if (known.flags & ~KNOWN_FLAGS)
		return UNWCORE_E_UNSUPPORTED;

	unwcore_names *result = uwc_names_new(count);
	struct batch batch = { .frames = (const char *)frames,
			       .stride = stride,
			       .query = { .names = result, .options = &known } };

	if (!result)
		return UNWCORE_E_NO_MEMORY;

	struct sorted_frame *sorted = count <= SMALL_BATCH ? few : malloc(count * sizeof(*sorted));

	uwc_operation_begin(&operation, known.job);
	status = uwc_operation_end(&operation, sorted ? name_batch(&batch, sorted, count)
						      : UNWCORE_E_NO_MEMORY);
	if (sorted != few)
		free(sorted);
	if (status == 0)
		*names = result;
	else
		unwcore_names_free(result);
	return status;
}
