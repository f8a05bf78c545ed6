/* SPDX-License-Identifier: MIT */
/* A log of decoded instructions, which starts anew when it is full. */
#include "code/decoded.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SLOTS (1 << 16)
#define FIRST_LOG_BYTES (64 << 10)
#define INSN_HEAD_BYTES offsetof(struct uwc_insn, ops)

/* It is followed by the instruction, cut after its last operation. */
struct key {
	uint64_t vaddr;
	uint64_t context; /* the module, the state and the architecture */
};

static struct key key_of(const struct uwc_place *place)
{
	uint64_t serial = uwc_module_identity(place->module)->serial;

	return (struct key){ place->vaddr,
			     serial << 32 | (uint64_t)place->state << 16 | place->arch->id };
}

static uint32_t *slot_of(const struct uwc_decoded *decoded, const struct key *key)
{
	return &decoded->slots[key->vaddr & (decoded->slot_count - 1)];
}

bool uwc_decoded_find(const struct uwc_decoded *decoded, const struct uwc_place *place,
		      struct uwc_insn *insn)
{
	if (!decoded->slots)
		return false;

	struct key key = key_of(place);
	uint32_t offset = *slot_of(decoded, &key);
	const char *at = decoded->log + offset;

	if (!offset || memcmp(at - sizeof(key), &key, sizeof(key)) != 0)
		return false;
	memcpy(insn, at, INSN_HEAD_BYTES);
	for (size_t i = 0; i < insn->op_count; i++)
		memcpy(&insn->ops[i], at + INSN_HEAD_BYTES + i * sizeof(insn->ops[0]),
		       sizeof(insn->ops[0]));
	return true;
}

static bool restart(struct uwc_decoded *decoded)
{
	size_t size = decoded->slots || decoded->capacity < FIRST_LOG_BYTES ? decoded->capacity
									    : FIRST_LOG_BYTES;
	size_t count = MAX_SLOTS;

	while (count * sizeof(decoded->slots[0]) > size / 4)
		count /= 2;
	if (size != decoded->size)
		uwc_decoded_clear(decoded);
	if (!decoded->slots)
		decoded->slots = malloc(count * sizeof(decoded->slots[0]) + size);
	if (!decoded->slots)
		return false;
	memset(decoded->slots, 0, count * sizeof(decoded->slots[0]));
	decoded->log = (char *)(decoded->slots + count);
	decoded->slot_count = count;
	decoded->size = size;
	decoded->used = 0;
	return true;
}

void uwc_decoded_add(struct uwc_decoded *decoded, const struct uwc_place *place,
		     const struct uwc_insn *insn)
{
	struct key key = key_of(place);
	size_t size = sizeof(key) + INSN_HEAD_BYTES + insn->op_count * sizeof(insn->ops[0]);

	if (size > decoded->capacity ||
	    ((!decoded->slots || size > decoded->size - decoded->used) && !restart(decoded)))
		return;
	memcpy(decoded->log + decoded->used, &key, sizeof(key));
	memcpy(decoded->log + decoded->used + sizeof(key), insn, size - sizeof(key));
	*slot_of(decoded, &key) = decoded->used + sizeof(key);
	decoded->used += size;
}

void uwc_decoded_clear(struct uwc_decoded *decoded)
{
	free(decoded->slots);
	decoded->slots = NULL;
}
