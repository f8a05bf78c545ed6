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

bool uwc_code_starts_insn(struct uwc_code *code, const struct uwc_place *place)
{
	struct uwc_place at =
		uwc_place_at(place, place->vaddr - UWC_MIN(place->vaddr, LEAD_IN_BYTES));
	struct uwc_stretch stretch;

	while (at.vaddr < place->vaddr) {
		if (!uwc_code_stretch(code, &at, &stretch))
			at.vaddr += at.arch->code_align;
		else if (place->vaddr - at.vaddr <= stretch.bytes)
			return stretch.starts >> (place->vaddr - at.vaddr) & 1;
		else
			at.vaddr += stretch.bytes + stretch.last.length;
	}
	return at.vaddr == place->vaddr;
}
