/*
 * The baseline of BenchmarkSend: COUNT packets of SIZE bytes, each a PBC, the data
 * and padding, into a ring of 512 blocks in plain memory. It keeps no credits.
 * Stores are of 8 bytes, as in Linux, or with -mavx2 of 32.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BLOCK = 64, RING = 512 * BLOCK, SOP = 0x1000000, PBC = 8 };

#ifdef __AVX2__
typedef uint64_t unit __attribute__((vector_size(32)));
#else
typedef uint64_t unit;
#endif
typedef unit loose_unit __attribute__((aligned(1), may_alias));

static inline void copy(char *to, const char *from, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(unit))
		*(volatile unit *)(to + i) = *(const loose_unit *)(from + i);
}

/* Returns where the next packet goes. The size is at least 64, and a multiple of it. */
__attribute__((noipa)) static size_t send(char *ring, size_t at, const uint64_t *data, size_t size)
{
	uint64_t pbc = 2 << 26 | (size + PBC) / 4;
	const char *from = (const char *)data + BLOCK - PBC;
	char *to = ring + SOP + at;

#ifdef __AVX2__
	*(volatile unit *)to = (unit){pbc, data[0], data[1], data[2]};
#else
	*(volatile unit *)to = pbc;
#endif
	copy(to + sizeof(unit), (const char *)data + sizeof(unit) - PBC, BLOCK - sizeof(unit));
	at = (at + BLOCK) % RING;

	for (size_t left = size - BLOCK; left > 0;) {
		size_t run = left < RING - at ? left : RING - at;

		copy(ring + at, from, run);
		from += run;
		left -= run;
		at = (at + run) % RING;
	}

	to = ring + at;
	*(volatile unit *)to = (unit){*(const uint64_t *)from};
	for (size_t i = sizeof(unit); i < BLOCK; i += sizeof(unit))
		*(volatile unit *)(to + i) = (unit){0};
	return (at + BLOCK) % RING;
}

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
	long count = atol(argv[1]);
	size_t size = atol(argv[2]), at = 0;
	char *ring = mmap(NULL, SOP + RING, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	uint64_t *data = aligned_alloc(BLOCK, size);
	struct timespec start, end;

	if (ring == MAP_FAILED || !data)
		return 1;
	memset(data, 1, size);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < count; i++)
		at = send(ring, at, data, size);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
	return 0;
}
