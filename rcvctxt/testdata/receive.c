/*
 * The baseline of BenchmarkReceive: the loop of Poll in C, over COUNT packets of
 * 64 bytes, with the same checks, counts, handler and writes of the heads.
 * Filling the queue is not timed.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
	ENTRY = 128, ENTRIES = 2048, HEADER_END = ENTRY - 8, LAST_SEQUENCE = 13,
	EAGER_SIZE = 64 << 10, EAGER_BUFFERS = 32, BATCH = 16,
};

struct packet {
	uint64_t rhf;
	const uint8_t *header, *payload;
	long header_size, payload_size;
};

static _Alignas(4096) uint8_t entries[ENTRIES * ENTRY], eager[EAGER_BUFFERS * EAGER_SIZE];
static volatile uint64_t header_head_register, eager_head_register;

struct queue {
	long head, sequence, eager_head, eager_told;
	uint64_t packets, bytes, errors;
};

static uint64_t *rhf_at(long place) { return (uint64_t *)(entries + place + HEADER_END); }

__attribute__((noipa)) static void poll(struct queue *q, void (*handle)(const struct packet *))
{
	for (int taken = BATCH; taken == BATCH;) {
		for (taken = 0; taken < BATCH; taken++) {
			uint64_t rhf = __atomic_load_n(rhf_at(q->head), __ATOMIC_ACQUIRE);
			long start = 4 * (rhf >> 44 & 0x1ff), length = 4 * (rhf & 0xfff);
			struct packet p = {rhf, entries + q->head + start, NULL, HEADER_END - start, 0};

			if ((rhf >> 28 & 0xf) != q->sequence)
				break;
			q->head = (q->head + ENTRY) % sizeof(entries);
			if (++q->sequence > LAST_SEQUENCE)
				q->sequence = 1;
			if (start > HEADER_END)
				abort();
			if (rhf >> 15 & 1) {
				long index = rhf >> 16 & 0x7ff, offset = 64 * (rhf >> 32 & 0xfff);

				p.payload = eager + index * EAGER_SIZE + offset;
				p.payload_size = length - 4 - p.header_size;
				if (p.payload_size < 0 || offset + p.payload_size > EAGER_SIZE || index >= EAGER_BUFFERS)
					abort();
				q->eager_head = index;
			}
			if (rhf >> 53)
				q->errors++;
			q->packets++;
			q->bytes += length;
			handle(&p);
		}
		if (q->eager_told != q->eager_head)
			eager_head_register = q->eager_told = q->eager_head;
		header_head_register = 1ull << 32 | q->head / 4;
	}
}

static uint64_t sum;

static void add(const struct packet *p) { sum += p->header[0] + p->payload[0] + p->payload_size; }

static long now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000 + t.tv_nsec;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	uint64_t count = atol(argv[1]), arrived = 0;
	struct queue q = {.sequence = 1};
	long elapsed = 0;

	for (long i = 0; i < sizeof(eager); i++)
		eager[i] = 1;
	while (arrived < count) {
		for (int i = 0; i < ENTRIES - 1 && arrived < count; i++, arrived++)
			*rhf_at(arrived % ENTRIES * ENTRY) = 17 | 2 << 12 | 1 << 15 | (arrived / 1024 % EAGER_BUFFERS) << 16 |
				(arrived % LAST_SEQUENCE + 1) << 28 | (arrived % 1024) << 32 | 23ull << 44;
		elapsed -= now();
		poll(&q, add);
		elapsed += now();
	}
	printf("%ld\n", elapsed);
	return q.packets != count || sum != count * 37;
}
