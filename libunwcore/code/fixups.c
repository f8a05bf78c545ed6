/* SPDX-License-Identifier: MIT */
/* What instructions do to their frame, with a worker's cache of straight code. */
#include "code/fixups.h"

#include <stdlib.h>

#include "base/array.h"
#include "code/context.h"

#define MAX_STRETCH_BYTES 31
/* Decoding from an arbitrary byte falls into step with the instructions within this many. */
#define LEAD_IN_BYTES 32

struct uwc_known_stretch {
	const unwcore_module *module;
	uint64_t vaddr;
	struct uwc_stretch stretch;
};

bool uwc_code_fixup(struct uwc_code *code, const struct uwc_place *place, struct uwc_fixup *fixup)
{
	struct uwc_insn insn;

	if (!uwc_code_decode(code, place, &insn))
		return false;
	place->arch->fixup(&insn, fixup);

	const struct uwc_binding *binding =
		fixup->flags & UWC_INSN_INDIRECT && fixup->target
			? uwc_code_binding(code, place->module, fixup->target)
			: NULL;

	if (binding && binding->target && !binding->ifunc) {
		fixup->target = binding->target;
		fixup->flags &= ~UWC_INSN_INDIRECT;
	}
	return true;
}

static bool leaves_frame_alone(const struct uwc_arch *arch, const struct uwc_fixup *fixup)
{
	return fixup->flow == UWC_FLOW_NEXT && !fixup->repair &&
	       !(fixup->flags & UWC_INSN_REPEATS) && !(fixup->overwrites & UWC_BIT(arch->fp));
}

static bool read_stretch(struct uwc_code *code, struct uwc_place at, struct uwc_stretch *stretch)
{
	struct uwc_fixup next;

	*stretch = (struct uwc_stretch){ .starts = 1 };
	if (!uwc_code_fixup(code, &at, &stretch->last))
		return false;
	while (leaves_frame_alone(at.arch, &stretch->last) &&
	       stretch->bytes + stretch->last.length <= MAX_STRETCH_BYTES) {
		at.vaddr += stretch->last.length;
		if (!uwc_code_fixup(code, &at, &next))
			break;
		stretch->count++;
		stretch->bytes += stretch->last.length;
		stretch->starts |= UINT32_C(1) << stretch->bytes;
		stretch->last = next;
	}
	return true;
}

bool uwc_code_stretch(struct uwc_code *code, const struct uwc_place *place,
		      struct uwc_stretch *stretch)
{
	if (!code->stretches)
		code->stretches = calloc(code->image.block_count, sizeof(code->stretches[0]));
	if (!code->stretches || !place->module)
		return read_stretch(code, *place, stretch);

	struct uwc_known_stretch *known = &code->stretches[(place->vaddr + (place->vaddr >> 12)) &
							   (code->image.block_count - 1)];

	if (known->module == place->module && known->vaddr == place->vaddr) {
		*stretch = known->stretch;
		return true;
	}
	if (!read_stretch(code, *place, stretch))
		return false;
	*known = (struct uwc_known_stretch){ place->module, place->vaddr, *stretch };
	return true;
}

/* The stretch with the byte before a place in it, by decoding from earlier. Sets where it starts.
 */
static bool stretch_before(struct uwc_code *code, const struct uwc_place *place,
			   struct uwc_stretch *stretch, uint64_t *start)
{
	struct uwc_place at =
		uwc_place_at(place, place->vaddr - UWC_MIN(place->vaddr, LEAD_IN_BYTES));

	while (at.vaddr < place->vaddr) {
		bool is_code = uwc_code_stretch(code, &at, stretch);

		*start = at.vaddr;
		at.vaddr += is_code ? stretch->bytes + stretch->last.length : at.arch->code_align;
		if (is_code && at.vaddr >= place->vaddr)
			return true;
	}
	return false;
}

bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_stretch stretch;
	uint64_t start;

	if (!stretch_before(code, place, &stretch, &start))
		return true;

	uint64_t starts = stretch.starts | UWC_BIT(stretch.bytes + stretch.last.length);

	return starts >> (place->vaddr - start) & 1;
}

bool uwc_code_ends_call(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_stretch stretch;
	uint64_t start;

	return stretch_before(code, place, &stretch, &start) &&
	       stretch.last.flow == UWC_FLOW_CALL &&
	       start + stretch.bytes + stretch.last.length == place->vaddr;
}
