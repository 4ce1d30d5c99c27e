#!/bin/bash
# Each fuzz target's seeds, which must get the answers that they name, and then what it has kept.
# shellcheck disable=SC2317 # the functions are called through `check`
#
# Run: cell check host asan
. tests/harness/tap.sh

replay() {
	tests/fuzz/jail "${BUILD:-build/asan}/tests/fuzz/tool_corpus" "$@" 2>&1 | tail -n 60
}

for seeds in tests/fuzz/seeds/*; do
	target=${seeds##*/}
	check "$target: the seeds get past the door" replay seeds "$target" "$seeds"
	check "$target: the corpus draws no finding" replay replay "$target" "tests/fuzz/corpus/$target"
done
for target in nfs3 nfs4; do
	check "$target: any one allocation may fail" replay starve $target tests/fuzz/seeds/$target
done
done_testing
