/* SPDX-License-Identifier: MIT */
/* A log of decoded instructions, which starts anew when it is full. */
#include "code/insn_cache.h"

#include <stdlib.h>
#include <string.h>

#define MAX_SLOTS (1 << 16)
#define FIRST_LOG_BYTES (64 << 10)
#define INSN_HEAD_BYTES offsetof(struct uwc_insn, ops)

/* It is followed by the instruction, cut after its last operation. */
struct insn_key {
	uint64_t vaddr;
	uint64_t context; /* the module, the state and the architecture */
};

static struct insn_key key_of(const struct uwc_pc *pc)
{
	uint64_t serial = uwc_module_identity(pc->module)->serial;

	return (struct insn_key){ pc->vaddr,
				  serial << 32 | (uint64_t)pc->state << 16 | pc->arch->id };
}

static uint32_t *slot_of(const struct uwc_insn_cache *insns, const struct insn_key *key)
{
	return &insns->slots[key->vaddr & (insns->slot_count - 1)];
}

bool uwc_insn_cache_find(const struct uwc_insn_cache *insns, const struct uwc_pc *pc,
			 struct uwc_insn *insn)
{
	if (!insns->slots)
		return false;

	struct insn_key key = key_of(pc);
	uint32_t offset = *slot_of(insns, &key);
	const char *at = insns->log + offset;

	if (!offset || memcmp(at - sizeof(key), &key, sizeof(key)) != 0)
		return false;
	memcpy(insn, at, INSN_HEAD_BYTES);
	for (size_t i = 0; i < insn->op_count; i++)
		memcpy(&insn->ops[i], at + INSN_HEAD_BYTES + i * sizeof(insn->ops[0]),
		       sizeof(insn->ops[0]));
	return true;
}

static bool restart(struct uwc_insn_cache *insns)
{
	size_t size = insns->slots || insns->capacity < FIRST_LOG_BYTES ? insns->capacity
									: FIRST_LOG_BYTES;
	size_t count = MAX_SLOTS;

	while (count * sizeof(insns->slots[0]) > size / 4)
		count /= 2;
	if (size != insns->size)
		uwc_insn_cache_clear(insns);
	if (!insns->slots)
		insns->slots = malloc(count * sizeof(insns->slots[0]) + size);
	if (!insns->slots)
		return false;
	memset(insns->slots, 0, count * sizeof(insns->slots[0]));
	insns->log = (char *)(insns->slots + count);
	insns->slot_count = count;
	insns->size = size;
	insns->used = 0;
	return true;
}

void uwc_insn_cache_add(struct uwc_insn_cache *insns, const struct uwc_pc *pc,
			const struct uwc_insn *insn)
{
	struct insn_key key = key_of(pc);
	size_t size = sizeof(key) + INSN_HEAD_BYTES + insn->op_count * sizeof(insn->ops[0]);

	if (size > insns->capacity ||
	    ((!insns->slots || size > insns->size - insns->used) && !restart(insns)))
		return;
	memcpy(insns->log + insns->used, &key, sizeof(key));
	memcpy(insns->log + insns->used + sizeof(key), insn, size - sizeof(key));
	*slot_of(insns, &key) = insns->used + sizeof(key);
	insns->used += size;
}

void uwc_insn_cache_clear(struct uwc_insn_cache *insns)
{
	free(insns->slots);
	insns->slots = NULL;
}
