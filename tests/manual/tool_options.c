/* Prints the name of each export option. */
#include "nfs/exports/draft.h"

static void print_name(const char *name)
{
	puts(name);
}

int main(void)
{
	options_each_name(print_name);
	return 0;
}
