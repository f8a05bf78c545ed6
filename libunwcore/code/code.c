/* SPDX-License-Identifier: MIT */
/* One worker's view of the bytes and instructions of modules. */
#include <stdlib.h>

#include "base/array.h"
#include "base/bytes.h"
#include "code/search.h"

#define LONGEST_CALL 8
#define MAX_DECODED_BYTES (2 << 20)

struct uwc_code *uwc_code_new(struct uwc_account *account, size_t bytes)
{
	struct uwc_code *code = calloc(1, sizeof(*code));

	if (!code)
		return NULL;
	code->account = code->image.blocks.account = account;
	code->memo.map.account = code->memo.arena.account = account;
	code->image.block_count = uwc_image_block_count(bytes / 4);
	code->decoded.capacity = UWC_MIN(bytes / 5, MAX_DECODED_BYTES);
	code->memo.limit = bytes / 2;
	return code;
}

void uwc_code_free(struct uwc_code *code)
{
	if (!code)
		return;
	uwc_code_forget(code);
	for (size_t use = 0; use < UWC_SEARCH_USES; use++)
		uwc_search_free(code->searches[use]);
	free(code);
}

void uwc_code_forget(struct uwc_code *code)
{
	uwc_image_clear(&code->image);
	uwc_decoded_clear(&code->decoded);
	uwc_memo_clear(&code->memo);
	free(code->stretches);
	code->stretches = NULL;
}

size_t uwc_code_read(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, void *buffer,
		     size_t size)
{
	return uwc_image_read(&code->image, module, vaddr, buffer, size);
}

bool uwc_code_number(struct uwc_code *code, unwcore_module *module, uint64_t vaddr, size_t width,
		     uint64_t *number)
{
	uint8_t bytes[8] = { 0 };

	if (width > sizeof(bytes) || uwc_code_read(code, module, vaddr, bytes, width) != width)
		return false;
	*number = uwc_le64(bytes);
	return true;
}

struct uwc_bytes uwc_code_around(struct uwc_code *code, const struct uwc_place *place,
				 uint8_t *buffer, size_t before, size_t after)
{
	uint64_t vaddr = place->vaddr;

	while (before > 0 &&
	       uwc_code_read(code, place->module, vaddr - before, buffer, before) != before)
		before--;
	after = uwc_code_read(code, place->module, vaddr, buffer + before, after);
	return (struct uwc_bytes){ buffer, before + after, vaddr - before };
}

bool uwc_code_decode(struct uwc_code *code, const struct uwc_place *place, struct uwc_insn *insn)
{
	uint16_t state = place->state_known ? place->state : uwc_code_mode(code, place);
	struct uwc_bytes bytes = uwc_image_peek(&code->image, place->module, place->vaddr);
	uint8_t copy[UWC_MAX_INSN_BYTES];

	if (bytes.size < sizeof(copy))
		bytes = uwc_code_around(code, place, copy, 0, sizeof(copy));
	return place->arch->decode(bytes, state, insn);
}

bool uwc_code_call_before(struct uwc_code *code, const struct uwc_place *place, unsigned choice,
			  struct uwc_insn *call)
{
	uint8_t bytes[LONGEST_CALL];

	return place->arch->decode_call_before(
		uwc_code_around(code, place, bytes, sizeof(bytes), 0), uwc_code_mode(code, place),
		choice, call);
}
