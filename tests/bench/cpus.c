#include "tests/bench/cpus.h"

#include <sched.h>

#include "tests/client/expect.h"

struct cpu_pair cpus_pick(void)
{
	struct cpu_pair cpus = { 0, CPU_SETSIZE - 1 };
	cpu_set_t allowed;

	must(sched_getaffinity(0, sizeof(allowed), &allowed));
	expect(CPU_COUNT(&allowed) >= 2, "the benchmark needs two processors");
	while (!CPU_ISSET(cpus.server, &allowed))
		cpus.server++;
	while (!CPU_ISSET(cpus.client, &allowed))
		cpus.client--;
	return cpus;
}

void cpus_pin_to(int cpu)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	must(sched_setaffinity(0, sizeof(only), &only));
}
