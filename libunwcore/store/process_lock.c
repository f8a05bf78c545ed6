/* SPDX-License-Identifier: MIT */
/* The one lock that belongs to no store. */
#include "store/process_lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void uwc_process_lock(void)
{
	pthread_mutex_lock(&lock);
}

void uwc_process_unlock(void)
{
	pthread_mutex_unlock(&lock);
}
