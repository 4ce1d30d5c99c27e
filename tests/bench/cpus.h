/* Keeping a benchmark's server and its clients from competing for a processor. */
#pragma once

struct cpu_pair {
	int server, client;
};

/* The first and the last processor that this thread may use. Fails unless there are two. */
struct cpu_pair cpus_pick(void);

/* Confines this thread, and all that it starts from now on, to @cpu. */
void cpus_pin_to(int cpu);
