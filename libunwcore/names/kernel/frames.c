/* SPDX-License-Identifier: MIT */
/* Naming a kernel frame: its symbol from kallsyms, and its lines from an image that agrees. */
#include "names/kernel/frames.h"

#include "base/strings.h"
#include "binary/relocate.h"
#include "find/kernel.h"
#include "names/demangle.h"
#include "names/index/index.h"
#include "names/kernel/symbols.h"

struct kernel_frame {
	const struct uwc_kernel_view *view;
	const struct uwc_query *query;
	uint64_t addr;
	struct unwcore_name listed; /* what kallsyms says */
	bool is_foreign;	    /* that is not the module's own code, but BPF or the like */
};

/* The name lasts while the stand-in is locked. */
static void look_up(struct uwc_binary *stand_in, struct kernel_frame *frame)
{
	const struct uwc_kernel_view *view = frame->view;
	const unwcore_module *module = frame->query->frame.module;
	const char *path = uwc_module_identity(module)->id.path;
	const struct uwc_kallsyms *table = uwc_kallsyms_of(stand_in, module);
	const struct uwc_kernel_symbol *symbol =
		table ? uwc_kallsyms_find(table, frame->addr + view->slide) : NULL;

	frame->listed.unnamed = UNWCORE_UNNAMED_NO_SYMBOL;
	if (!symbol || (view->owner != UWC_ANY_OWNER && view->owner != symbol->owner))
		return;
	/* perf names the mapping of a BPF program after its symbol. */
	if (uwc_starts_with(path, "bpf_") && view->owner == UWC_ANY_OWNER &&
	    strcmp(path, uwc_kallsyms_name(table, symbol)) != 0)
		return;
	frame->listed = (struct unwcore_name){ .symbol = uwc_kallsyms_name(table, symbol),
					       .start = symbol->addr - view->slide };
	frame->is_foreign = view->owner == UWC_ANY_OWNER && symbol->owner != UWC_KERNEL_PROPER;
}

static void look_up_and_copy(struct uwc_binary *stand_in, void *context)
{
	struct kernel_frame *frame = context;
	const char **name = &frame->listed.symbol;

	look_up(stand_in, frame);
	if (*name)
		*name = uwc_arena_string(&frame->query->names->strings, *name, strlen(*name));
}

static void add_listed(const struct kernel_frame *frame)
{
	const struct uwc_query *query = frame->query;

	uwc_names_add_mangled(query->names, query->index, frame->listed, query->options->flags);
}

static struct uwc_description describe(struct uwc_binary *binary, const struct kernel_frame *frame,
				       uint64_t to_image)
{
	struct uwc_indexes *indexes = uwc_indexes_of(binary);
	uint32_t flags = frame->query->options->flags;
	uint64_t vaddr = frame->addr + to_image;

	return indexes ? uwc_indexes_describe(indexes, vaddr, flags)
		       : uwc_describe(binary, vaddr, flags);
}

/* Adds a description under another name for its function, or for a label in that. */
static void add_renamed(struct uwc_binary *binary, const struct kernel_frame *frame,
			struct uwc_description found, const char *symbol, uint64_t start,
			uint64_t to_image)
{
	char text[UWC_MAX_DEMANGLED];

	uwc_demangle_symbol(symbol, text);
	found = (struct uwc_description){
		.symbol = symbol, .demangled = text, .start = start, .source = found.source
	};
	uwc_add_described(binary, frame->query, &found, -to_image);
}

/* Without kallsyms, but with the name that it would give. */
static void add_from_image(struct uwc_binary *binary, const struct uwc_kallsyms *symbols,
			   const struct kernel_frame *frame, uint64_t to_image)
{
	struct uwc_description found = describe(binary, frame, to_image);
	const struct uwc_kernel_symbol *symbol = uwc_kallsyms_find(symbols, frame->addr + to_image);

	if (found.unnamed)
		found = (struct uwc_description){ .unnamed = UNWCORE_UNNAMED_NO_SYMBOL };
	if (!found.unnamed && symbol && symbol->addr >= found.start)
		add_renamed(binary, frame, found, uwc_kallsyms_name(symbols, symbol), symbol->addr,
			    to_image);
	else
		uwc_add_described(binary, frame->query, &found, -to_image);
}

/* A vmlinux with the recorded build-id is right. A module's layout may not be the expected one. */
static void settle_conflict(struct uwc_binary *binary, const struct uwc_kallsyms *symbols,
			    const struct kernel_frame *frame)
{
	struct uwc_kernel_names *names = uwc_kernel_names_of(binary);
	const struct uwc_elf *image = binary->debug_file;
	bool image_wins = uwc_is_kernel_proper(binary->id) && binary->id->build_id_size;

	if (names && !names->has_warned) {
		names->has_warned = true;
		uwc_warn_of_kallsyms(
			binary, "%s %s, %s",
			image_wins ? "it is of another build than" : "it does not agree with",
			image && image->path ? image->path : binary->id->path,
			image_wins ? "which gives the kernel's names instead"
				   : "so frames there have no lines, and may have false names");
	}
	if (image_wins)
		add_from_image(binary, symbols, frame, frame->view->to_image);
	else
		add_listed(frame);
}

/* `start` is the vaddr of the symbol that kallsyms has found. */
static void add_from_both(struct uwc_binary *binary, const struct uwc_kallsyms *symbols,
			  const struct kernel_frame *frame, uint64_t start)
{
	uint64_t to_image = start - frame->listed.start;
	struct uwc_description found = describe(binary, frame, to_image);

	if (found.unnamed || found.start <= start)
		add_renamed(binary, frame, found, frame->listed.symbol, start, to_image);
	else if (to_image == frame->view->to_image) /* kallsyms is cut, or was filtered */
		add_from_image(binary, symbols, frame, to_image);
	else
		add_listed(frame);
}

static bool is_unplaced(const struct uwc_kallsyms *symbols, const char *name)
{
	for (size_t i = UWC_ARRAY_UP_TO(symbols->symbols, UWC_MODULE_UNPLACED - 1);
	     i < symbols->symbols.count; i++)
		if (strcmp(uwc_kallsyms_name(symbols, &symbols->symbols.items[i]), name) == 0)
			return true;
	return false;
}

static void check_by_symbols(struct uwc_binary *binary, const struct uwc_kallsyms *symbols,
			     const struct kernel_frame *frame)
{
	const char *name = frame->listed.symbol;
	uint64_t start = frame->listed.start + frame->view->to_image;

	if (!uwc_kallsyms_has(symbols, name, start)) {
		if (uwc_is_kernel_proper(binary->id) || !is_unplaced(symbols, name)) {
			settle_conflict(binary, symbols, frame);
			return;
		}
		/* Where the layout does not say, the name does; unless two functions have it. */
		start = uwc_kallsyms_address(symbols, name);
	}
	if (start)
		add_from_both(binary, symbols, frame, start);
	else
		add_listed(frame);
}

/* An index has one name for each function, and no labels within it. So starts are compared. */
static void check_by_index(struct uwc_binary *binary, const struct uwc_kallsyms *symbols,
			   const struct kernel_frame *frame)
{
	uint64_t to_image = frame->view->to_image, start = frame->listed.start + to_image;
	struct uwc_description found = describe(binary, frame, to_image);

	if (found.unnamed)
		add_listed(frame);
	else if (uwc_is_kernel_proper(binary->id) ? found.start <= start : found.start == start)
		add_renamed(binary, frame, found, frame->listed.symbol, start, to_image);
	else
		settle_conflict(binary, symbols, frame);
}

static void name_in_image(struct uwc_binary *binary, void *context)
{
	struct kernel_frame *frame = context;
	const struct uwc_kallsyms *symbols = uwc_symbols_of_image(binary);
	uint64_t to_image = frame->view->to_image;

	uwc_names_discard(frame->query->names, frame->query->index);
	if (!symbols)
		return;
	if (frame->listed.symbol)
		(symbols->symbols.count ? check_by_symbols : check_by_index)(binary, symbols,
									     frame);
	else if (uwc_is_kernel_proper(binary->id) || frame->addr + to_image < UWC_MODULE_UNPLACED)
		add_from_image(binary, symbols, frame, to_image);
	else
		add_listed(frame);
}

void uwc_name_in_kernel(struct uwc_binary *binary, const struct uwc_kernel_view *view,
			const struct uwc_query *query)
{
	struct kernel_frame frame = {
		.view = view,
		.query = query,
		.addr = uwc_query_address(query, view->mode_mask),
		.listed.unnamed =
			view->has_image ? UNWCORE_UNNAMED_NO_SYMBOL : UNWCORE_UNNAMED_NO_KALLSYMS,
	};
	bool succeeded = true;

	if (binary)
		look_up(binary, &frame);
	else if (view->kallsyms)
		succeeded = uwc_module_visit_for_naming(view->kallsyms, look_up_and_copy, &frame);
	if (view->has_image && !frame.is_foreign)
		succeeded = succeeded &&
			    uwc_module_visit_for_naming(query->frame.module, name_in_image, &frame);
	else
		add_listed(&frame);
	uwc_allocated(&query->names->account, succeeded);
}
