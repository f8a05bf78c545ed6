/* SPDX-License-Identifier: MIT */
/* unwcore_symbolize(): sorts a batch by module, and hands each frame to its module's namer. */
#include <stdlib.h>

#include "base/array.h"
#include "base/sized.h"
#include "names/query.h"
#include "tables/jit/jit.h"

#define KNOWN_FLAGS (UNWCORE_NAMING_INLINE | UNWCORE_NAMING_LINES | UNWCORE_NAMING_MANGLED)
/* Lets the threads that unwind get at a module during a large batch. */
#define FRAMES_PER_LOCK 1024
#define SMALL_BATCH 64

struct turn {
	uint64_t serial; /* of the frame's module, or 0 */
	size_t index;
};

struct batch {
	const char *frames;
	size_t stride;
	struct uwc_query query;
};

static void select_frame(struct batch *batch, size_t index)
{
	batch->query.index = index;
	uwc_restride(&batch->query.frame, sizeof(batch->query.frame),
		     batch->frames + index * batch->stride, batch->stride);
}

static int name_in_jit(struct uwc_binary *binary, const struct uwc_query *query)
{
	const struct unwcore_naming_options *options = query->options;
	uint64_t addr = uwc_query_address(query, 0);
	struct uwc_jit_function function;
	struct unwcore_name name = { 0 };

	if (uwc_jit_function(binary, addr, options->time, &function)) {
		name.symbol = function.name;
		name.start = function.range.start;
		name.first_time = function.first_time;
		name.last_time = function.last_time;
		if (options->flags & UNWCORE_NAMING_LINES) {
			name.file = function.file;
			name.line = function.line;
		}
	} else if (options->time && uwc_jit_function(binary, addr, 0, &function)) {
		name.first_time = name.last_time = options->time;
	}
	return uwc_names_add_mangled(query->names, query->index, name, options->flags);
}

/* Names frames of one module, under one lock. */
static int name_run(struct batch *batch, const struct turn *turns, size_t count)
{
	const struct uwc_query *query = &batch->query;
	struct uwc_kernel_view view = { 0 };
	struct uwc_binary *binary = NULL;
	int status = 0;

	select_frame(batch, turns[0].index);

	unwcore_module *module = query->frame.module;
	uint32_t kind = module ? uwc_module_identity(module)->id.kind : UNWCORE_MODULE_SPECIAL;

	if (kind != UNWCORE_MODULE_SPECIAL) {
		binary = kind == UNWCORE_MODULE_KERNEL ? uwc_kernel_lock(module, &view)
						       : uwc_module_lock(module);
		if (!binary)
			return UNWCORE_E_NO_MEMORY;
	}
	for (size_t i = 0; i < count && status == 0; i++) {
		select_frame(batch, turns[i].index);
		if (kind == UNWCORE_MODULE_SPECIAL)
			status = uwc_names_add(query->names, query->index,
					       (struct unwcore_name){ 0 });
		else if (kind == UNWCORE_MODULE_KERNEL)
			status = uwc_name_in_kernel(binary, &view, query);
		else if (kind == UNWCORE_MODULE_JIT)
			status = name_in_jit(binary, query);
		else
			status = uwc_name_in_file(binary, query);
	}
	if (binary)
		uwc_module_unlock(binary);
	return status;
}

static unwcore_module *module_of(const struct batch *batch, size_t index)
{
	unwcore_module *module;

	memcpy(&module,
	       batch->frames + index * batch->stride + offsetof(struct unwcore_frame, module),
	       sizeof(void *));
	return module;
}

static int name_batch(struct batch *batch, struct turn *turns, size_t count)
{
	int status = 0;

	for (size_t i = 0; i < count; i++) {
		unwcore_module *module = module_of(batch, i);

		turns[i] = (struct turn){ module ? uwc_module_identity(module)->serial : 0, i };
	}
	if (!uwc_sort_by_key(turns, count, sizeof(turns[0])))
		return UNWCORE_E_NO_MEMORY;
	for (size_t first = 0, end = 0; first < count && status == 0; first = end) {
		unwcore_module *module = module_of(batch, turns[first].index);

		while (end < count && end - first < FRAMES_PER_LOCK &&
		       module_of(batch, turns[end].index) == module)
			end++;
		status = name_run(batch, turns + first, end - first);
	}
	return status;
}

int unwcore_symbolize(const struct unwcore_frame *frames, size_t count, size_t stride,
		      const struct unwcore_naming_options *options, unwcore_names **names)
{
	struct unwcore_naming_options known;
	struct turn few[SMALL_BATCH];
	int status = uwc_sized_in(&known, sizeof(known), options);

	if (status < 0)
		return status;
	if (!names || (count && (!frames || stride < offsetof(struct unwcore_frame, weight))))
		return UNWCORE_E_INVALID;
	if (known.flags & ~KNOWN_FLAGS)
		return UNWCORE_E_UNSUPPORTED;

	unwcore_names *result = uwc_names_new(count);
	struct batch batch = { (const char *)frames,
			       stride,
			       { .names = result, .options = &known } };

	if (!result)
		return UNWCORE_E_NO_MEMORY;

	struct turn *turns = count <= SMALL_BATCH ? few : malloc(count * sizeof(*turns));

	status = turns ? name_batch(&batch, turns, count) : UNWCORE_E_NO_MEMORY;
	if (turns != few)
		free(turns);
	if (status == 0)
		*names = result;
	else
		unwcore_names_free(result);
	return status;
}
