/* SPDX-License-Identifier: MIT */
/* A bounded table of activations, which drops the stalest when it is full. */
#pragma once

#include "base/cpu.h"
#include "base/map.h"
#include "history/history.h"

#define UWC_MAX_ACTIVATIONS 65536

/* One function with its frame at one place in one thread's stack. It fills a cache line. */
struct uwc_activation {
	_Alignas(UWC_CACHE_LINE) uint64_t cfa;
	uint64_t code;
	uint64_t caller_ip;
	uint64_t caller_vaddr;
	uint64_t caller_function;
	unwcore_module *caller_module;
	uint32_t used;	  /* the low bits of the time */
	uint32_t changed; /* likewise, when its caller last did, if `has_changed` */
	uint16_t caller;  /* an activation, or 0 */
	uint16_t caller_flags;
	uint8_t end;	       /* with no caller: why chains end here */
	uint8_t depth;	       /* from 1 at a root, for a few frames; otherwise 0 */
	uint8_t former_caller; /* a hash of the function that called it before this one, or 0 */
	bool has_changed : 1;
	bool was_needed : 1;   /* a truncated chain has needed it */
	bool is_confirmed : 1; /* this caller has been seen more than once */
	bool is_trusted : 1; /* the link to this caller was not in doubt when it was last judged */
	bool is_shared : 1;  /* its caller has come back, after another function called it */
};

struct uwc_activation_bucket {
	uint16_t number; /* 0 if empty */
	uint16_t tag;	 /* more of the hash, to spare a look at the wrong activation */
};

/* A zeroed table is empty. Times are the numbers of samples, from 1. */
struct uwc_activations {
	struct uwc_activation *items;	       /* number 0 is not used */
	struct uwc_activation_bucket *buckets; /* twice as many as `capacity` */
	uint32_t count;
	uint32_t capacity;
	uint64_t evicted; /* when activations were last dropped */
};

struct uwc_activation_key {
	uint64_t cfa;
	/* The function's address, or else the frame's own, plus a hash of the thread. */
	uint64_t code;
};

void uwc_activations_clear(struct uwc_activations *table);
/* Grows the table to hold `needed` more, or to its limit. False if out of memory. */
bool uwc_activations_grow(struct uwc_activations *table, size_t needed);
/*
 * Drops stale activations if there is no room for `needed`, at most half of UWC_MAX_ACTIVATIONS.
 * Activations keep their numbers until the next call.
 */
void uwc_activations_make_room(struct uwc_activations *table, size_t needed, uint64_t now);

/* No two threads have one salt. */
static inline uint64_t uwc_thread_salt(uint64_t thread)
{
	return uwc_mix(uwc_mix(thread) ^ uwc_mix(thread) >> 32);
}

static inline struct uwc_activation_key uwc_activation_key(uint64_t salt,
							   const struct unwcore_frame *frame)
{
	uint64_t code = frame->function ? frame->ip - frame->vaddr + frame->function : frame->ip;

	return (struct uwc_activation_key){ frame->cfa, code + salt };
}

static inline uint32_t uwc_activation_hash(struct uwc_activation_key key)
{
	return (uint32_t)(uwc_mix(uwc_mix(key.cfa) + key.code) >> 32);
}

/* These two need a table that has been grown. */
static inline struct uwc_activation_bucket *
uwc_activations_home(const struct uwc_activations *table, uint32_t hash)
{
	return &table->buckets[(uint64_t)hash * table->capacity >> 31];
}

/* The bucket that holds this key, or the empty one where it belongs, which gets the key's tag. */
static inline struct uwc_activation_bucket *
uwc_activations_bucket(const struct uwc_activations *table, struct uwc_activation_key key,
		       uint32_t hash)
{
	struct uwc_activation_bucket *bucket = uwc_activations_home(table, hash);

	while (bucket->number) {
		const struct uwc_activation *activation = &table->items[bucket->number];

		if (bucket->tag == (uint16_t)hash && activation->cfa == key.cfa &&
		    activation->code == key.code)
			return bucket;
		if (++bucket == table->buckets + 2 * (size_t)table->capacity)
			bucket = table->buckets;
	}
	bucket->tag = (uint16_t)hash;
	return bucket;
}
