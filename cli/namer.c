/* SPDX-License-Identifier: MIT */
/* Asks the library for the names of sites, in batches. */
#include "cli/namer.h"
#include <stdlib.h>

bool run_has_symbols(const struct run *run)
{
	return !run->options->no_symbols && !run->format->is_nameless;
}

static unwcore_names *symbolize(struct namer *namer, const struct run *run,
				struct site *const *sites, size_t count, uint64_t time)
{
	const struct options *chosen = run->options;
	struct unwcore_naming_options options = {
		.size = sizeof(options),
		.flags = (chosen->no_inline ? 0 : UNWCORE_NAMING_INLINE) |
			 (chosen->lines || run->format->has_lines ? UNWCORE_NAMING_LINES : 0) |
			 (chosen->no_demangle ? UNWCORE_NAMING_MANGLED : 0),
		.time = time,
	};
	unwcore_names *names;

	RESERVE(namer->frames, namer->frame_capacity, count);
	for (size_t i = 0; i < count; i++)
		namer->frames[i] = (struct unwcore_frame){ .module = sites[i]->module,
							   .vaddr = sites[i]->vaddr,
							   .function = sites[i]->function,
							   .flags = sites[i]->flags };
	must(unwcore_symbolize(namer->frames, count, sizeof(*namer->frames), &options, &names));
	return names;
}

/* Makes the text of a site from entry `index` of `names`, which is NULL without symbols. */
static void describe(struct namer *namer, const struct run *run, struct site *site,
		     const unwcore_names *names, size_t index)
{
	size_t depth = names ? unwcore_names_depth(names, index) : 0, start = namer->text.size;

	RESERVE(namer->names, namer->name_capacity, depth + 1);
	namer->names[0] = (struct unwcore_name){ .last_time = UINT64_MAX };
	for (size_t i = 0; i < depth; i++) {
		namer->names[i] = (struct unwcore_name){ .size = sizeof(struct unwcore_name) };
		must(unwcore_names_get(names, index, i, &namer->names[i]));
	}
	depth += !depth;
	if (site->is_timed) {
		((struct timed_site *)site)->first_time = namer->names[depth - 1].first_time;
		((struct timed_site *)site)->last_time = namer->names[depth - 1].last_time;
	}
	if (run->format->describe)
		run->format->describe(run->state, site, namer->names, depth, &namer->text);
	site->text_size = (uint32_t)(namer->text.size - start);
}

void name_sites(struct namer *namer, const struct run *run, struct site *const *sites, size_t count,
		uint64_t time)
{
	unwcore_names *names =
		count && run_has_symbols(run) ? symbolize(namer, run, sites, count, time) : NULL;

	namer->text.size = 0;
	text_room(&namer->text, 0);
	for (size_t i = 0; i < count; i++)
		describe(namer, run, sites[i], names, i);
	unwcore_names_free(names);
	if (run->format->condense)
		run->format->condense(run->state, sites, count, &namer->text);
}

void namer_free(struct namer *namer)
{
	free(namer->frames);
	free(namer->names);
	text_free(&namer->text);
}
