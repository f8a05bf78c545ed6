/* SPDX-License-Identifier: MIT */
/* The order in which the instructions are asked for a rule. */
#include "code/readings.h"

#include <dwarf.h>
#include <string.h>

#define TRAMPOLINE_BYTES 16
#define NEAR_BUDGET 250
#define FAR_BUDGET 10000

/* Readings as the memo keeps them: this header, and then each one cut to its rule's size. */
struct kept {
	uint32_t count;
	uint32_t offsets[UWC_MAX_READINGS];
};

static size_t reading_size(const struct uwc_reading *reading)
{
	return offsetof(struct uwc_reading, rule) + uwc_rule_size(&reading->rule);
}

static bool same_frame(const struct uwc_rule *left, const struct uwc_rule *right)
{
	return uwc_same_location(left->cfa, right->cfa) && uwc_same_location(left->ra, right->ra);
}

void uwc_readings_add(struct uwc_readings *readings, const struct uwc_rule *rule,
		      enum uwc_trust trust, uint64_t function)
{
	struct uwc_reading *items = readings->items;
	size_t at = 0;

	while (at < readings->count && !same_frame(&items[at].rule, rule))
		at++;
	if (at == readings->count && at < UWC_MAX_READINGS) {
		readings->count++;
	} else {
		at -= at == UWC_MAX_READINGS;
		if (items[at].trust >= trust)
			return;
	}
	for (; at > 0 && items[at - 1].trust < trust; at--)
		memcpy(&items[at], &items[at - 1], reading_size(&items[at - 1]));
	items[at].trust = trust;
	items[at].function = function;
	memcpy(&items[at].rule, rule, uwc_rule_size(rule));
}

void uwc_rule_load_cfa(struct uwc_rule *rule, uint8_t base, int32_t at, int32_t offset)
{
	const struct uwc_location steps[] = {
		{ .where = UWC_EXPR_OP, .reg = DW_OP_bregx, .base = base, .offset = at },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_deref },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_consts, .offset = offset },
		{ .where = UWC_EXPR_OP, .reg = DW_OP_plus },
	};

	rule->cfa = uwc_at_reg(base, at);
	if (offset == 0)
		return;
	rule->slot_count = sizeof(steps) / sizeof(steps[0]);
	rule->cfa = (struct uwc_location){ .where = UWC_IS_EXPR, .length = rule->slot_count };
	memcpy(rule->slots, steps, sizeof(steps));
}

bool uwc_code_fixed_rule(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_rule *rule)
{
	const struct uwc_arch *arch = place->arch;
	struct uwc_place known = uwc_place_with_mode(code, place);
	uint8_t bytes[2 * TRAMPOLINE_BYTES];

	if (arch->signal_rule(
		    uwc_code_around(code, place, bytes, TRAMPOLINE_BYTES, TRAMPOLINE_BYTES),
		    place->vaddr, rule))
		return true;
	if (!uwc_is_root(code, &known))
		return false;
	uwc_rule_init(rule, uwc_is_reg(arch->sp, 0),
		      (struct uwc_location){ .where = UWC_UNDEFINED });
	return true;
}

static bool is_settled(const struct uwc_readings *readings)
{
	return !readings->exhaustive && uwc_readings_sure(readings);
}

static bool has_plain_cfa(const struct uwc_arch *arch, const struct uwc_rule *rule)
{
	return rule->cfa.where == UWC_IS_REG &&
	       (rule->cfa.base == arch->sp || rule->cfa.base == arch->fp);
}

/* Some epilogues load sp from a frame of fixed size. The start gives a quicker rule. */
static void prefer_plain(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_reading *first)
{
	struct uwc_readings other;

	other.count = 0;
	uwc_read_from_likely_start(code, place, &other);
	if (other.count > 0 && has_plain_cfa(place->arch, &other.items[0].rule))
		memcpy(first, &other.items[0], reading_size(&other.items[0]));
}

/* A return is usually near. In a large function, one walk from the start serves every place. */
static void read_in_mode(struct uwc_code *code, const struct uwc_place *place,
			 struct uwc_readings *readings)
{
	uwc_read_forward(code, place, NEAR_BUDGET, readings);
	if (is_settled(readings) && place->arch->link != UWC_NO_REG &&
	    !has_plain_cfa(place->arch, &readings->items[0].rule))
		prefer_plain(code, place, &readings->items[0]);
	if (!is_settled(readings))
		uwc_read_from_likely_start(code, place, readings);
	if (!is_settled(readings))
		uwc_read_forward(code, place, FAR_BUDGET, readings);
	if (!uwc_readings_sure(readings))
		uwc_read_from_any_start(code, place, readings);
	if (!uwc_readings_sure(readings))
		uwc_read_past_jumps(code, place, readings);
}

/* Bytes read in the wrong mode can still come to a return, so nothing found here is sure. */
static void read_in_other_mode(struct uwc_code *code, const struct uwc_place *place,
			       struct uwc_readings *readings)
{
	struct uwc_readings other;

	other.exhaustive = false;
	other.count = 0;
	uwc_read_forward(code, place, NEAR_BUDGET, &other);
	if (!uwc_readings_sure(&other))
		uwc_read_from_likely_start(code, place, &other);
	if (other.count > 0)
		uwc_readings_add(readings, &other.items[0].rule,
				 uwc_readings_sure(&other) ? UWC_TRUST_DOUBTFUL : UWC_TRUST_GUESS,
				 0);
}

static void read_all(struct uwc_code *code, const struct uwc_place *asked,
		     struct uwc_readings *readings)
{
	const struct uwc_arch *arch = asked->arch;
	struct uwc_place place = uwc_place_with_mode(code, asked);
	struct uwc_rule rule;
	struct uwc_insn call;
	uint16_t mode;

	readings->count = 0;
	if (!uwc_code_executable(code, place.module, uwc_place_inside(&place)) &&
	    !uwc_code_executable(code, place.module, place.vaddr))
		return;
	if (uwc_code_fixed_rule(code, &place, &rule)) {
		uwc_readings_add(readings, &rule, UWC_TRUST_SURE, 0);
		return;
	}
	/* Most words that merely point into code end here, unanalysed. */
	if (place.is_return && !uwc_code_call_before(code, &place, 0, &call))
		return;
	read_in_mode(code, &place, readings);
	if (!is_settled(readings) && !uwc_code_certain_mode(code, asked, &mode)) {
		place.state ^= arch->mode_mask;
		read_in_other_mode(code, &place, readings);
	}
}

static enum uwc_question question_for(const struct uwc_place *place)
{
	if (place->is_return)
		return UWC_ASK_RETURN_READINGS;
	return place->state_known ? UWC_ASK_READINGS : UWC_ASK_GUESSED_READINGS;
}

static uint64_t key_for(const struct uwc_place *place)
{
	return place->state_known ? uwc_place_pointer(place) : place->vaddr;
}

/* NULL if out of memory. */
static const struct kept *keep(struct uwc_code *code, const struct uwc_place *place,
			       const struct uwc_readings *readings)
{
	struct kept header = { 0 };
	size_t size = sizeof(header);
	char *kept;

	for (; header.count < readings->count; header.count++) {
		header.offsets[header.count] = size;
		size += reading_size(&readings->items[header.count]);
	}
	kept = uwc_memo_add(&code->memo, question_for(place), place->module, key_for(place), size);
	if (!kept)
		return NULL;
	memcpy(kept, &header, sizeof(header));
	for (size_t i = 0; i < readings->count; i++)
		memcpy(kept + header.offsets[i], &readings->items[i],
		       reading_size(&readings->items[i]));
	return (const struct kept *)kept;
}

static const struct kept *recall(const struct uwc_code *code, const struct uwc_place *place)
{
	return uwc_memo_find(&code->memo, question_for(place), place->module, key_for(place));
}

/* Every reading of a place, the first choice first. NULL if out of memory. */
static const struct kept *all_readings(struct uwc_code *code, const struct uwc_place *place)
{
	const struct kept *known = recall(code, place);
	struct uwc_readings readings;

	if (known)
		return known;
	readings.exhaustive = true;
	read_all(code, place, &readings);
	return keep(code, place, &readings);
}

bool uwc_code_first_reading(struct uwc_code *code, const struct uwc_place *place,
			    struct uwc_reading *reading)
{
	struct uwc_readings readings;

	uwc_memo_trim(&code->memo);
	readings.exhaustive = false;
	read_all(code, place, &readings);
	/* With no sure reading to end it early, the search has found all that there are. */
	if (!uwc_readings_sure(&readings) && place->module && !recall(code, place))
		keep(code, place, &readings);
	if (readings.count > 0)
		memcpy(reading, &readings.items[0], reading_size(&readings.items[0]));
	return readings.count > 0;
}

bool uwc_code_reading(struct uwc_code *code, const struct uwc_place *place, unsigned choice,
		      struct uwc_reading *reading)
{
	const struct kept *kept;
	const char *bytes;

	uwc_memo_trim(&code->memo);
	kept = place->module ? all_readings(code, place) : NULL;
	if (!kept || choice >= kept->count)
		return false;
	bytes = (const char *)kept + kept->offsets[choice];
	memcpy(reading, bytes, offsetof(struct uwc_reading, rule.slots));
	memcpy(reading, bytes, reading_size(reading));
	return true;
}

bool uwc_code_rule(struct uwc_code *code, const struct uwc_place *place, unsigned choice,
		   struct uwc_rule *rule, uint64_t *function)
{
	struct uwc_reading reading;

	if (choice ? !uwc_code_reading(code, place, choice, &reading)
		   : !uwc_code_first_reading(code, place, &reading))
		return false;
	memcpy(rule, &reading.rule, uwc_rule_size(&reading.rule));
	*function = reading.function;
	return true;
}
